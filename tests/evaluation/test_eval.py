import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import filelock
import pytest
from tiny import save_tiny_model, tiny_config

from analysis.runs import load_runs
from rft import train
from rft.cli import main
from rft.evaluation.store import GRADER_VERSION
from rft.files import write_jsonl
from rft.lab import lab_task

REWARDS = Path(__file__).parents[1] / "support/rewards.py"
ODD = f"{REWARDS}:starts_odd"


@pytest.fixture
def problems(tmp_path):
    rows = [{"problem": f"{n} + {n % 3} :", "answer": str(n + n % 3)} for n in range(10)]
    (tmp_path / "sums.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows * 3))
    return tmp_path / "sums.jsonl"


@pytest.fixture
def command(tiny_model, problems, tmp_path):
    def build(*more, model=tiny_model, out="out"):
        flags = ["--samples", "4", "--max-new-tokens", "6", "--chunk", "12", "--reward", ODD]
        return ["eval", model, "--data", str(problems), "--out", str(tmp_path / out), *flags, *more]

    return build


@pytest.fixture(scope="module")
def finished_run(tiny_model, tmp_path_factory):
    run = tmp_path_factory.mktemp("run")
    settings = {
        "data.eval": ["countdown_test"],
        "data.instruction": "1 2",
        "eval.limit": 5,
        "eval.samples": 3,
    }
    train(tiny_config(tiny_model, run, settings, {"steps": 2, "seed": 7, "reward": ODD}))
    return run


def contents(out):
    files = [path for path in out.rglob("*") if path.is_file() and path.suffix != ".lock"]
    return {str(path.relative_to(out)): path.read_bytes() for path in files}


def read(path):
    rows = [json.loads(line) for line in path.with_suffix(".jsonl").read_text().splitlines()]
    return json.loads(path.read_text()), rows


def test_results_hold_every_completion_and_are_read_by_analysis(command, tiny_model, problems, tmp_path, capsys):
    assert main(command()) == 0
    summary, rows = read(tmp_path / "out/evals/custom/sums.json")
    assert [row["problem"] for row in rows] == [n for n in range(10) for _ in range(4)]
    odd = [row["completion"].split(" ")[0][-1:] in set("13579") for row in rows]
    assert summary["correct"] == [sum(odd[start : start + 4]) for start in range(0, 40, 4)]
    assert 0 < sum(odd) < 40

    line = capsys.readouterr().out.replace("*", "").splitlines()[1].split()
    assert line[:4] == ["sums", "10", "4", f"{sum(odd) / 40:.1%}"]
    assert line[-1] == str(problems)
    (run,) = load_runs([tmp_path / "out"])
    assert (run.model, run.evaluations[0].correct.tolist()) == (tiny_model, summary["correct"])


def test_a_killed_evaluation_resumes_to_the_same_bytes(command, tmp_path, capsys):
    (tmp_path / "fatal.py").write_text(
        "import itertools, os, signal\n"
        "calls = itertools.count(1)\n"
        "def reward(completion, answer):\n"
        f"    if os.getpid() != {os.getpid()} and next(calls) == 30:\n"
        "        os.kill(os.getpid(), signal.SIGKILL)\n"
        "    return len(completion) % 2\n"
    )
    reward = "--reward", f"{tmp_path / 'fatal.py'}:reward"
    killed = subprocess.run([sys.executable, "-m", "rft", *command(*reward)], capture_output=True, text=True)
    assert killed.returncode == -signal.SIGKILL, killed.stderr
    assert not list((tmp_path / "out/evals/custom").glob("[!.]*"))

    assert main(command(*reward, "--seed", "1")) == 2
    assert main(command(*reward)) == 0
    assert "resuming after 6 of 10 problems" in capsys.readouterr().err
    assert main(command(*reward, out="straight")) == 0
    assert contents(tmp_path / "out") == contents(tmp_path / "straight")


def test_a_complete_evaluation_answers_without_torch(command, capsys):
    assert main(command()) == 0
    script = f"import sys, rft.cli; assert rft.cli.main({command()!r}) == 0; assert 'torch' not in sys.modules"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == capsys.readouterr().out


def test_other_settings_weights_or_problems_are_refused(command, problems, tmp_path, capsys):
    assert main(command()) == 0
    before = contents(tmp_path / "out")
    for changed, cause in [
        (command("--temperature", "0.5"), "temperature: 1.0 there, 0.5 now"),
        (command("--samples", "2", "--regrade"), "samples: 4 there, 2 now"),
        (command("--system", "1"), "system: None there"),
        (command("--reward", f"{REWARDS}:constant"), "Add --regrade"),
        (command(model=save_tiny_model(tmp_path / "other", seed=1)), "weights: "),
    ]:
        assert main(changed) == 2
        assert cause in capsys.readouterr().err
    problems.write_text(problems.read_text().replace("9 + 0", "9 - 0"))
    assert main(command()) == 2
    assert "prompts: " in capsys.readouterr().err
    assert contents(tmp_path / "out") == before


def test_regrading_keeps_the_completions_and_takes_mended_golds(command, problems, tmp_path, capsys):
    assert main(command()) == 0
    path = tmp_path / "out/evals/custom/sums.json"
    _, before = read(path)
    problems.write_text(problems.read_text().replace('"answer": "9"', '"answer": "mended"'))
    (tmp_path / "new.py").write_text("def reward(completion, answer):\n    return answer == 'mended'\n")
    reward = "--reward", f"{tmp_path / 'new.py'}:reward"
    assert main(command(*reward, "--regrade")) == main(command(*reward)) == 0
    summary, rows = read(path)
    assert summary["correct"] == [0] * 9 + [4]
    assert [row["completion"] for row in rows] == [row["completion"] for row in before]

    path.unlink()
    assert main(command(*reward)) == 0
    assert read(path) == (summary, rows)
    path.with_suffix(".jsonl").write_text(json.dumps(rows[0]) + "\n")
    assert main(command(*reward, "--regrade")) == 2
    assert "holds 1 of 40 rows" in capsys.readouterr().err


def test_an_edited_reward_is_not_shown_its_old_score(command, tmp_path, capsys):
    (tmp_path / "rule_of_eval.py").write_text("EVEN = 0\n")
    (tmp_path / "reward.py").write_text("import rule_of_eval\ndef f(text, answer):\n    return len(text) % 2\n")
    reward = "--reward", f"{tmp_path / 'reward.py'}:f"
    assert main(command(*reward)) == 0
    for edited in ("reward.py", "rule_of_eval.py"):
        capsys.readouterr()
        with (tmp_path / edited).open("a") as file:
            file.write("EVEN = 1\n")
        assert main(command(*reward)) == 2
        out, err = capsys.readouterr()
        assert (out, "reward's code" in err, "Add --regrade" in err) == ("", True, True)
        assert main(command(*reward, "--regrade")) == main(command(*reward)) == 0


def test_what_an_earlier_release_stored_is_complete_or_goes_on(command, tmp_path, capsys):
    assert main(command()) == 0
    folder = tmp_path / "out/evals/custom"
    summary, rows = read(folder / "sums.json")
    settings = json.loads((folder / ".sums.settings.json").read_text())
    del settings["reward's code"], settings["examples"], settings["grader limits"]["strict"]
    (folder / ".sums.settings.json").write_text(json.dumps(settings))
    newer = {"reward", "mean_reward", "trained_on", "classes", "problem_ids", "shaped_reward"}
    (folder / "sums.json").write_text(json.dumps({key: summary[key] for key in summary.keys() - newer}))
    before = contents(folder)
    assert main(command()) == 0
    assert contents(folder) == before

    (folder / "sums.json").unlink()
    (folder / "sums.jsonl").unlink()
    chunk = [{key: value for key, value in row.items() if key != "class"} for row in rows[:12]]
    write_jsonl(folder / ".sums.chunks/000000000.jsonl", chunk)
    assert main(command()) == 0
    assert read(folder / "sums.json") == (summary, rows)


def test_a_slice_is_named_as_one_beside_the_whole(command, tmp_path, capsys):
    assert main(command("--limit", "3")) == main(command("--limit", "99")) == 0
    assert "3 of 10" in capsys.readouterr().out
    part, rows = read(tmp_path / "out/evals/custom/sums_first3.json")
    assert (part["benchmark"], part["problems_in_source"]) == ("sums_first3", 10)
    assert rows == read(tmp_path / "out/evals/custom/sums.json")[1][:12]


def test_a_prompt_that_does_not_fit_counts_as_wrong(command, problems, tmp_path, capsys):
    problems.write_text(json.dumps({"problem": "1 " * 125, "answer": "1"}) + "\n" + problems.read_text())
    assert main(command()) == main(command("--regrade")) == 0
    assert "1 of the 11 prompts of sums do not fit" in capsys.readouterr().err
    summary, rows = read(tmp_path / "out/evals/custom/sums.json")
    assert (len(summary["correct"]), summary["correct"][0], summary["too_long"], len(rows)) == (11, 0, 1, 40)


def test_a_protocol_sets_the_sampling_and_each_sets_samples(problems, tmp_path):
    model = save_tiny_model(tmp_path / "model", max_position_embeddings=9000, eos_token_id=list(range(40)))
    sets = [f"{name}={problems}" for name in ("aime24", "gsm8k", "mine")]
    flags = ["--protocol", "flexible_control", "--limit", "1", "--out", str(tmp_path)]
    assert main(["eval", model, "--data", *sets, *flags]) == 0
    summaries = [read(path)[0] for path in sorted((tmp_path / "evals/flexible_control").glob("[!.]*.json"))]
    assert [summary["samples"] for summary in summaries] == [32, 2, 8]
    assert summaries[0]["protocol"] == "flexible_control"
    assert summaries[0]["sampling"] == {"max_new_tokens": 8192, "temperature": 0.7, "top_p": 0.8, "top_k": 20}

    assert main(["eval", model, "--data", sets[0], *flags, "--max-new-tokens", "4"]) == 0
    changed, _ = read(tmp_path / "evals/custom/aime24_first1.json")
    assert (changed["protocol"], changed["samples"], changed["sampling"]["top_k"]) == (None, 32, 20)


def test_a_run_is_tested_as_its_last_held_out_evaluation_was(finished_run):
    assert main(["eval", str(finished_run), "--data", "countdown_test", "--limit", "5"]) == 0
    summary, rows = read(finished_run / "evals/default/countdown_test_first5.json")
    held_out, held_out_rows = read(finished_run / "evals/step-000002/countdown_test.json")
    assert rows == held_out_rows
    assert summary == held_out | {"benchmark": "countdown_test_first5", "grader": GRADER_VERSION}


def test_a_lab_model_takes_its_presets_settings(tiny_model, tmp_path, monkeypatch):
    shutil.copytree(tiny_model, tmp_path / lab_task("countdown").key)
    monkeypatch.setenv("RFT_CACHE", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    assert main(["eval", "lab:countdown", "--data", "countdown_test", "--limit", "2"]) == 0
    summary, rows = read(tmp_path / "runs/eval-lab-countdown/evals/default/countdown_test_first2.json")
    assert (summary["model"], summary["sampling"]["max_new_tokens"]) == ("lab:countdown", 8)
    assert {row["status"] for row in rows} == {"wrong"}


def test_only_a_runs_own_model_goes_into_its_folder(finished_run, command, capsys):
    assert main(command(out=finished_run)) == 2
    assert "holds only the results of its own model" in capsys.readouterr().err


def test_a_second_process_is_turned_away(command, tmp_path, capsys):
    (tmp_path / "out/evals/custom").mkdir(parents=True)
    with filelock.FileLock(tmp_path / "out/evals/custom/.sums.lock"):
        assert main(command()) == 2
    assert "another process is writing" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        (["--samples", "0"], "samples: input should be greater than 0"),
        (["--protocol", "entropik"], "Did you mean entropic?"),
        (["--label", "step-000001"], "leave `step-` to the trainer"),
        (["--label", "../up"], "use letters"),
        (["--set", "vllm.tensor_paralel=2"], "Did you mean tensor_parallel?"),
        (["--max-new-tokens", "128"], "Lower --max-new-tokens"),
        (["--reward", "maths"], "unknown reward maths"),
        (["--data", "countdown_test", "--answer-column", "anwser"], "there is no column anwser"),
        (["--data", "sums"], "two sets are called sums"),
        (["--regrade"], "Finish the evaluation without it first"),
    ],
)
def test_a_mistake_is_named_and_leaves_no_result(command, tmp_path, capsys, more, cause):
    assert main(command(*more)) == 2
    assert cause in capsys.readouterr().err
    assert not contents(tmp_path / "out")
