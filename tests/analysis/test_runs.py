import gzip
import json
import shutil

import pytest
import yaml
from synthetic_runs import amend_record, write_bare_run, write_eval, write_lines, write_run
from tiny import tiny_config

from analysis.arms import find_baseline, group_arms
from analysis.runs import load_runs
from rft import train
from rft.run.stored import MAY_CHANGE


def arms_of(folder):
    return {arm.label: arm for arm in group_arms(load_runs([folder]))}


@pytest.mark.parametrize("tail", [b"", b'{"step": 4, "entropy": 0.', b'{"note": "\xe2\x82'])
def test_metrics_survive_gaps_repeats_and_a_torn_last_line(tmp_path, caplog, tail):
    path = write_bare_run(tmp_path / "run", state="running") / "metrics.jsonl"
    rows = [{"step": 1, "entropy": 0.5}, {"step": 2, "entropy": 9.0, "reward": None}]
    write_lines(path, [*rows, {"step": 2, "entropy": 0.4, "reward": 1}, {"step": 3, "entropy": float("inf")}])
    path.write_bytes(path.read_bytes() + tail)
    (run,) = load_runs([tmp_path])
    assert run.series("entropy").to_dict() == {1: 0.5, 2: 0.4}
    assert run.series("reward").to_dict() == {2: 1}
    assert run.series("absent").empty
    assert (f"left out line 5 of {path}" in caplog.text) == bool(tail)


@pytest.mark.parametrize("damage", [b"\0\r\0\r", b'{"entropy": 1}', b"[" * 100_000, b'{"step": 2, "a":\x85'], ids=len)
@pytest.mark.parametrize(("start", "end"), [(b"", b"\n"), (b"\xef\xbb\xbf", b"\r\n")])
def test_a_damaged_line_has_the_number_that_an_editor_shows(tmp_path, caplog, damage, start, end):
    lines = [b'{"step": 1,\r"entropy": 1}', b"", damage, b'{"step": 3, "entropy": 3}']
    (write_bare_run(tmp_path / "run") / "metrics.jsonl").write_bytes(start + end.join(lines) + end)
    assert load_runs([tmp_path])[0].series("entropy").to_dict() == {1: 1, 3: 3}
    assert "left out line 3 of" in caplog.text


def test_gzipped_metrics_read_the_same(tmp_path):
    path = write_run(tmp_path / "run") / "metrics.jsonl"
    plain = load_runs([tmp_path])[0].metrics
    path.with_suffix(".jsonl.gz").write_bytes(gzip.compress(path.read_bytes()))
    path.unlink()
    assert load_runs([tmp_path])[0].metrics.equals(plain)


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("run.json", '{"format": 2}', "format 2"),
        ("run.json", '{"form', "Unterminated"),
        ("run.json", "{}", "'format' is missing"),
        ("config.yaml", "method: [", "flow"),
        pytest.param("config.yaml", "- " * 100_000, "recursion", id="deep-yaml"),
        pytest.param("run.json", "[" * 100_000, "recursion", id="deep-json"),
        ("config.yaml", "model: &a [*a]", "Circular"),
        ("config.yaml", "", "lacks method.name"),
    ],
)
def test_an_unreadable_run_is_left_out_by_name(tmp_path, caplog, name, content, reason):
    write_bare_run(tmp_path / "good")
    (write_bare_run(tmp_path / "bad") / name).write_text(content)
    assert [run.name for run in load_runs([tmp_path])] == ["good"]
    assert f"left out {tmp_path / 'bad'}" in caplog.text and reason in caplog.text


@pytest.mark.parametrize("changes", [{"format": 2}, {"correct": [9]}, {"correct": []}, {"correct": [0.5]}])
def test_an_unreadable_evaluation_is_left_out_by_name(tmp_path, caplog, changes):
    run = write_bare_run(tmp_path / "run")
    write_eval(run, [1, 2], step=0)
    write_eval(run, [1, 2], step=20)
    path = run / "evals/step-000020/countdown_test.json"
    write_lines(path, [json.loads(path.read_text()) | changes])
    assert [evaluation.step for evaluation in load_runs([run])[0].evaluations] == [0]
    assert str(path) in caplog.text


def test_hidden_folders_links_and_repeated_arguments_add_no_run(tmp_path):
    run = write_bare_run(tmp_path / "run")
    write_bare_run(tmp_path / ".snapshot" / "run")
    (tmp_path / "loop").symlink_to(tmp_path)
    assert [found.name for found in load_runs([tmp_path, run])] == ["run"]


def test_a_run_does_not_hide_the_runs_inside_its_folder(tmp_path):
    write_bare_run(tmp_path / "outer")
    write_bare_run(tmp_path / "outer/inner", seed=1)
    assert [run.name for run in load_runs([tmp_path])] == ["outer", "inner"]


def test_seeds_form_an_arm_whatever_their_operational_settings(tmp_path, caplog):
    write_bare_run(tmp_path / "a", seed=0, wandb={"project": "x"}, ledger={"every": 5})
    write_bare_run(tmp_path / "b", seed=1, compute={"threads": 2})
    shutil.copytree(tmp_path / "b", tmp_path / "copy")
    assert [run.name for run in arms_of(tmp_path)["GRPO"].runs] == ["a", "b"]
    assert "copy: it repeats the settings and the seed" in caplog.text


def test_a_seed_from_before_a_setting_existed_joins_those_that_have_its_default(tmp_path):
    write_bare_run(tmp_path / "old", seed=0, optim={"lr": 1e-4})
    write_bare_run(tmp_path / "new", seed=1, optim={"lr": 1e-4, "decay": 0.0})
    write_bare_run(tmp_path / "decaying", seed=2, optim={"lr": 1e-4, "decay": 0.5})
    seeds = {label: [run.seed for run in arm.runs] for label, arm in arms_of(tmp_path).items()}
    assert seeds == {"GRPO (optim.decay=0)": [0, 1], "GRPO (optim.decay=0.5)": [2]}


def test_released_runs_pool_with_those_that_have_the_defaults_of_later_settings_and_options(tiny_model, tmp_path):
    method = {"name": "clip_higher", "filters": [{"name": "top_entropy"}]}
    changes = {"default": {}, "setting": {"optim.kl": 0.5}, "option": {"method.dual_clip": 5}}
    for seed, (name, change) in enumerate(changes.items(), 1):
        settings = {"steps": 1, "seed": seed, "method": method, "optim.updates": 2}
        train(tiny_config(tiny_model, tmp_path / name, settings, change))
    old = shutil.copytree(tmp_path / "default", tmp_path / "before")
    config, record = yaml.safe_load((old / "config.yaml").read_text()), json.loads((old / "run.json").read_text())
    del config["optim"]["kl"], config["method"]["dual_clip"], config["paths"], record["non_default"]
    config["method"]["filters"] = method["filters"]
    (old / "config.yaml").write_text(yaml.safe_dump(config | {"seed": 0}))
    write_lines(old / "run.json", [record])
    assert {label.partition(" (")[2]: [run.name for run in arm.runs] for label, arm in arms_of(tmp_path).items()} == {
        "dual_clip=3, optim.kl=0)": ["before", "default"],
        "dual_clip=3, optim.kl=0.5)": ["setting"],
        "dual_clip=5, optim.kl=0)": ["option"],
    }
    assert len(group_arms(load_runs([old, tmp_path / "setting"]))) == 2


@pytest.mark.parametrize(
    ("old", "new", "labels"),
    [
        ({}, {"own_warm_start": True}, ["GRPO (own_warm_start=false)", "GRPO (own_warm_start=true)"]),
        ({}, {"own_warm_start": False, "grader": {"strict": None}}, ["GRPO"]),
        ({"model": "org/m"}, {"own_warm_start": True}, ["GRPO"]),
        ({"reward": "math"}, {"grader": {"strict": None}}, ["GRPO (grader.strict=false)", "GRPO (grader.strict=null)"]),
    ],
)
def test_a_default_that_changed_sets_older_runs_apart_only_where_it_acts(tmp_path, old, new, labels):
    write_bare_run(tmp_path / "old", **old)
    amend_record(write_bare_run(tmp_path / "new", seed=1, **old, **new), non_default=[])
    assert list(arms_of(tmp_path)) == labels


def test_replaced_parts_set_arms_apart_and_name_them(tmp_path):
    parts = [{}, {"advantage": {"name": "maxrl"}}, *({"advantage": {"name": "pkpo", "k": k}} for k in (2, 4))]
    for number, options in enumerate(parts):
        amend_record(write_bare_run(tmp_path / str(number), "track", options=options), non_default=[])
    write_bare_run(tmp_path / "grpo", options={"control": {"name": "entropic", "target": 1}})
    arms = arms_of(tmp_path)
    pkpo = [f"Track + PKPO (advantage.k={k})" for k in (2, 4)]
    assert list(arms) == ["GRPO + EntroPIC", "Track", "Track + MaxRL", *pkpo]
    assert find_baseline(arms["Track"], list(arms.values())) is None


def test_a_second_name_and_a_list_of_one_reward_make_no_second_arm(tmp_path):
    write_bare_run(tmp_path / "a", "track", 0, reward=["math"])
    write_bare_run(tmp_path / "b", "steer", 1, reward="math")
    assert {label: len(arm.runs) for label, arm in arms_of(tmp_path).items()} == {"Track": 2}


@pytest.mark.parametrize("spec", ["mine.py:Method", "mine.py:reward"])
def test_runs_of_an_edited_file_are_not_seeds_of_one_arm(tmp_path, spec):
    for seed, digest in enumerate(["aaaaaaaa11", "aaaaaaaa11", "bbbbbbbb22"]):
        amend_record(write_bare_run(tmp_path / str(seed), seed=seed), plugins={spec: digest}, non_default=[])
    write_bare_run(tmp_path / "built-in", "od")
    assert {label: len(arm.runs) for label, arm in arms_of(tmp_path).items()} == {
        "GRPO (version of mine.py=aaaaaaaa)": 2,
        "GRPO (version of mine.py=bbbbbbbb)": 1,
        "OD": 1,
    }


def test_a_seed_that_was_resumed_with_other_settings_stays_in_its_arm(tmp_path):
    changes = {key if "." in key or key in ("out", "accept_changes") else f"{key}.any": "other" for key in MAY_CHANGE}
    changes["vllm.engine.any"] = changes.pop("vllm.engine")
    del changes["data.train"]
    write_bare_run(tmp_path / "a", seed=0)
    write_bare_run(tmp_path / "b", seed=1, **changes)
    assert [run.name for run in arms_of(tmp_path)["GRPO"].runs] == ["a", "b"]


@pytest.mark.parametrize(
    ("saved", "whole", "shown"),
    [("aime24", 2, "aime24"), ("aime24", 30, "aime24_first2"), ("aime24_first2", 30, "aime24_first2")],
)
def test_a_slice_never_takes_the_whole_sets_name(tmp_path, saved, whole, shown):
    write_eval(tmp_path, [1, 0], benchmark=saved, problems_in_source=whole)
    assert load_runs([tmp_path])[0].evaluations[0].eval_set.benchmark == shown


def test_labels_hold_only_what_differs(tmp_path):
    write_bare_run(tmp_path / "a", "clip_b", options={"mu": 10, "sided": 1})
    write_bare_run(tmp_path / "b", "clip_b", options={"mu": 2.5, "sided": 1})
    write_bare_run(tmp_path / "c", "clip_v", options={"mu": 8.5})
    write_bare_run(tmp_path / "d", "grpo")
    for keep in (0.2, 0.5):
        write_bare_run(tmp_path / f"e{keep}", options={"filters": [{"name": "top_entropy", "keep": keep}]})
    assert list(arms_of(tmp_path)) == [
        "GRPO",
        "Clip_B (mu=2.5)",
        "Clip_B (mu=10)",
        "Clip_V",
        "GRPO + top_entropy (top_entropy.keep=0.2)",
        "GRPO + top_entropy (top_entropy.keep=0.5)",
    ]


def test_the_baseline_is_the_nearest_grpo_of_the_same_model(tmp_path):
    for method, lr in (("grpo", 1), ("grpo", 2), ("od", 2)):
        write_bare_run(tmp_path / f"{method}{lr}", method, optim={"lr": lr})
    write_bare_run(tmp_path / "other", "id", model="other")
    arms = group_arms(load_runs([tmp_path]))
    baselines = {arm.method: find_baseline(arm, arms) for arm in arms}
    assert baselines["od"].runs[0].name == "grpo2"
    assert baselines["id"] is baselines["grpo"] is None
