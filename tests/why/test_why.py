import json
import re
import shutil

import pytest
from tiny import read_metrics, save_tiny_model, tiny_config

from rft import train
from rft.cli import main
from rft.why import text
from rft.why.positions import describe, ignored_by_reward
from rft.why.totals import StoredRun, add, sum_steps

PLANTS = '''
import rft

def sevens(completion, answer):
    return float(completion.split().count("7"))

def first_is_odd(completion, answer):
    return float(completion.split(" ")[0][-1:] in set("13579"))

def first_is_popular(completions, **kwargs):
    firsts = [completion.split(" ")[0] for completion in completions]
    return [float(firsts.count(first)) for first in firsts]

class ThirdToken(rft.Filter):
    """Trains on position 2 alone."""

    def keep(self, rollout, advantage):
        return rollout.position == 2
'''
STEPS = {"steps": 6, "optim.lr": 3e-4, "rollout.max_new_tokens": 3, "checkpoint": {"every": 2, "keep": 2}}


@pytest.fixture(scope="module")
def tiny_model(tmp_path_factory):
    return save_tiny_model(tmp_path_factory.mktemp("tiny-model"), num_hidden_layers=1)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("why")
    (folder / "plants.py").write_text(PLANTS)
    return folder


@pytest.fixture(scope="module")
def run_of(tiny_model, folder):
    return lambda name, *settings: train(tiny_config(tiny_model, folder / name, STEPS, *settings)).folder


@pytest.fixture(scope="module")
def recorded(run_of):
    return run_of("recorded", "ledger.probes=3")


@pytest.fixture
def unrecorded(run_of, tmp_path):
    return shutil.copytree(run_of("unrecorded"), tmp_path / "unrecorded")


@pytest.fixture
def why(capsys):
    def call(*arguments, status=0):
        capsys.readouterr()
        assert main(["why", *map(str, arguments)]) == status
        call.output = capsys.readouterr()
        return call.output.err if status else json.loads(call.output.out) if "--json" in arguments else call.output.out

    return call


def files(run):
    return {path: path.read_bytes() for path in run.rglob("*") if path.is_file() and path.parent.name != "why"}


def assert_same_totals(totals, expected):
    for title, table in expected["by"].items():
        assert totals["by"][title] == pytest.approx(table, abs=1e-7), title


def test_the_totals_close_and_every_breakdown_sums_to_the_tokens(why, recorded):
    totals, rows = why(recorded, "--json"), read_metrics(recorded)
    source = totals["by"].pop("source")
    assert totals["measured"] == pytest.approx(sum(source.values()))
    assert totals["measured"] == pytest.approx(sum(row["ledger/probes/measured"] for row in rows))
    assert list(totals["by"]) == ["region", "token", "position", "prompt"]
    assert [sum(table.values()) for table in totals["by"].values()] == pytest.approx([source["tokens"]] * 4)
    assert list(totals["by"]["position"]) == list("012")
    assert sum(totals["measured_by_position"].values()) == pytest.approx(totals["measured"])
    middle = why(recorded, "--from", 2, "--to", 4, "--json")["measured"]
    assert middle == pytest.approx(rows[4]["ledger/probes/entropy"] - rows[1]["ledger/probes/entropy"])


def test_the_text_fits_a_screen(why, recorded):
    lines = why(recorded).splitlines()
    assert len(lines) <= 24 and max(map(len, lines[1:])) <= 120
    assert any("unexplained" in line for line in lines)


def test_a_replay_gives_what_the_run_would_have_recorded_and_is_kept(why, recorded, unrecorded):
    before = files(unrecorded)
    assert_same_totals(why(unrecorded, "--from", 6, "--probes", 3, "--json"), why(recorded, "--from", 6, "--json"))
    assert [path.name for path in (unrecorded / "why").iterdir()] == ["step-000006.jsonl"]
    replayed = why(unrecorded, "--probes", 3, "--json")
    assert "replaying 5 steps" in why.output.err
    assert_same_totals(replayed, why(recorded, "--json"))
    assert why(unrecorded, "--json") == replayed and not why.output.err
    assert files(unrecorded) == before


def test_a_replay_starts_from_the_latest_checkpoint_before_its_steps(why, unrecorded):
    why(unrecorded, "--from", 6, "--probes", 1)
    assert "and 1 that lead up to them" in why.output.err


def test_a_branch_replays_from_its_parent(why, run_of, unrecorded):
    branch = run_of("branch", "steps=2", "method.name=ppo", "checkpoint.every=0", f"init_from={unrecorded}")
    assert why(branch, "--to", 1, "--probes", 1, "--json")["attributed"] == 1
    shutil.rmtree(unrecorded)
    assert "which is gone" in why(branch, status=2)


def test_a_replay_that_strays_names_the_step_and_the_changed_file(why, run_of, folder):
    reward = shutil.copy(folder / "plants.py", folder / "edited.py")
    run = run_of("edited", "steps=1", f"reward={reward}:first_is_odd")
    reward.write_text(PLANTS.replace("13579", "02468"))
    message = why(run, status=2)
    assert "at step 1, reward is" in message and "edited.py" in message
    assert not (run / "why").exists()


def test_steps_between_those_of_the_ledger_are_estimated_or_replayed(why, run_of, recorded):
    run, rows = run_of("sparse", {"ledger": {"every": 3, "probes": 3}}), read_metrics(recorded)
    first, second = (rows[index]["ledger/probes/tokens"] for index in (2, 5))
    totals, error = why(run, "--json"), 6 * abs(first - second) / 2 * (1 - 2 / 6) ** 0.5
    assert totals["by"]["source"]["tokens"] == pytest.approx(3 * (first + second))
    assert totals["standard_error"] == pytest.approx(error)
    assert totals["margins"]["by"]["source"]["tokens"] == pytest.approx(12.706 * error, rel=1e-4)  # Student's t
    printed = why(run)
    assert "estimated from 2 of these steps" in printed and "main source" not in printed
    assert not re.search(r"[-+]0\.\d*[1-9]\d* [^±]", printed), "a figure without its margin"
    assert_same_totals(why(run, "--replay", "--json"), why(recorded, "--json"))


def test_a_resumed_run_drops_the_steps_that_it_takes_again(tiny_model, recorded, tmp_path):
    run = shutil.copytree(recorded, tmp_path / "run")
    shutil.rmtree(run / "checkpoints/step-000006")
    (run / "run.json").write_text(json.dumps({"format": 1}))
    train(tiny_config(tiny_model, run, STEPS, "ledger.probes=0"))
    assert StoredRun.open(run).attributed(range(1, 7)) == [1, 2, 3, 4]


def test_when_one_position_trains_it_has_all_of_the_tokens_share(why, run_of, folder):
    run = run_of("third", "steps=2", "ledger.probes=2", f"method.name={folder}/plants.py:ThirdToken")
    by = why(run, "--json")["by"]
    assert {position: nats for position, nats in by["position"].items() if nats} == {
        "2": pytest.approx(by["source"]["tokens"])
    }


def test_when_a_reward_pays_for_one_word_that_word_leads(why, run_of, folder):
    settings = {"steps": 12, "optim.lr": 5e-3, "rollout": {"prompts": 2, "samples": 16, "max_new_tokens": 4}}
    run = run_of("sevens", settings, "ledger.probes=4", f"reward={folder}/plants.py:sevens")
    tokens = why(run, "--json")["by"]["token"]
    assert max(tokens, key=lambda token: abs(tokens[token])) == "7"
    assert tokens["7"] < 0


def test_a_bonus_on_tokens_that_the_reward_ignores_is_pointed_out(why, run_of, folder):
    settings = {
        "steps": 1,
        "reward": f"{folder}/plants.py:first_is_popular",
        "method": {"name": "entropy_bonus", "coefficient": 1},
        "rollout": {"prompts": 8, "samples": 32, "max_new_tokens": 4},
        "optim.micro_batch_tokens": 8192,
        "data.train": str(folder / "one.jsonl"),
    }
    (folder / "one.jsonl").write_text('{"prompt": "1 2", "answer": "3"}\n')
    assert "ignore the tokens at positions 1-3" in why(run_of("bonus", settings, "ledger.probes=2"))


def test_too_few_tokens_show_no_position_to_be_ignored(recorded):
    assert ignored_by_reward(sum_steps(StoredRun.open(recorded), range(1, 2)).positions) == []
    assert describe([0, 2, 3, 4, 9]) == "0, 2-4, 9"


def test_against_gives_the_difference_and_the_settings_behind_it(why, run_of, recorded):
    other = run_of("decayed", "steps=4", "ledger.probes=3", "optim.weight_decay=50")
    totals, alone = why(other, "--against", recorded, "--json"), why(recorded, "--to", 4, "--json")
    assert totals["against"] == alone
    assert totals["difference"]["measured"] == pytest.approx(totals["measured"] - alone["measured"])
    assert totals["settings"] == {"steps": [4, 6], "optim.weight_decay": [50, 0]}
    assert "The main source is weight decay" in why(other, "--against", recorded)


def test_a_replay_takes_the_probes_that_are_there(why, recorded, unrecorded):
    assert why(recorded, "--against", unrecorded, "--to", 2, "--json")["difference"]["measured"] == pytest.approx(0)
    assert "attributed on 3 probes" in why(unrecorded, "--probes", 4, status=2)
    assert_same_totals(why(unrecorded, "--to", 3, "--json"), why(recorded, "--to", 3, "--json"))


def test_mistakes_get_a_message(why, recorded, unrecorded, tmp_path):
    (tmp_path / "other").mkdir()
    (tmp_path / "other/trainer_state.json").write_text("{}")
    config = unrecorded / "config.yaml"
    config.write_text(config.read_text().replace("tiny-model", "moved-model"))
    damaged = shutil.copytree(recorded, tmp_path / "damaged")
    (damaged / "why/step-000002.jsonl").write_text('{"nats": []}')
    for arguments, message in [
        ([tmp_path / "nowhere"], "there is no folder"),
        ([tmp_path / "other"], "not a run of `rft train`"),
        ([recorded / "model"], f"give {recorded}"),
        ([recorded / "metrics.jsonl"], f"give {recorded}"),
        ([tmp_path], f"give {damaged}"),
        ([recorded, "--to", 7], "has no step 7. It has steps 1 to 6"),
        ([recorded, "--from", 4, "--to", 3], "comes after"),
        ([unrecorded, "--probes", 0], "--probes"),
        ([unrecorded], "model: there is no folder"),
        ([damaged], "step-000002.jsonl is damaged"),
    ]:
        assert message in why(*arguments, status=2)


def test_a_model_s_text_cannot_act_on_the_terminal():
    nats = {"source": {"tokens": 1, "entropy_term": 0}, "region": {}, "position": {}}
    nats |= {"token": {"\n": 1}, "prompt": {"\x1b[2J" + "long " * 99: 1}}
    lines = text.tables(nats, add({}, nats, lambda _: 0)).splitlines()
    assert all(line.isprintable() and len(line) < 60 for line in lines)
    assert '"\\n"' in lines[-3]


@pytest.mark.parametrize(
    ("source", "region", "margin", "phrase"),
    [
        ({"tokens": -1}, {"E3": 389, "E4": -390}, 0, "No one region accounts for that: their sizes add up to 779.0"),
        ({"tokens": -1}, {"E1": -0.9, "E4": -0.1}, 0, "mostly through E1"),
        ({"tokens": -9, "entropy_term": 8}, {"E1": -9}, 0, "No one source"),
        ({"tokens": -0.1, "kl": -0.9}, {"E1": -0.1}, 0, "KL penalty (optim.kl): 90%"),
        ({"tokens": -1}, {"E1": -1}, 1.5, "no change to explain"),
    ],
)
def test_a_cause_is_named_only_where_the_figures_bear_it_out(source, region, margin, phrase):
    nats = {"whole": {"measured": -1}, "source": source, "region": region}
    assert phrase in text.conclusion(nats, add({}, nats, lambda _: margin))
