import itertools
import os
import random
import re
import threading

import numpy as np
import pytest
from PIL import Image
from safetensors.torch import load_file
from tiny import read_metrics

from rft import UserError
from rft.cli import main
from rft.commands import demo
from rft.lab import SPLITS, VERIFIERS, lab_task, model
from rft.lab.arithmetic import WORDS, verify_countdown, verify_sums
from rft.lab.chatty import TALK, verify_chatty
from rft.lab.paths import graph, verify_path
from rft.lab.settings import LabSettings, PathsSettings


@pytest.mark.parametrize(("task", "size"), [("countdown", 3), ("sums", 4), ("chatty", 3)])
def test_splits_share_no_set_of_numbers_and_the_vocabulary_covers_them(task, size):
    sets = [lab_task(task).problems(split) for split in SPLITS]
    numbers = [{tuple(sorted(prompt.split()[:size])) for prompt, _ in problems} for problems in sets]
    assert all(first and not first & second for first, second in itertools.combinations(numbers, 2))
    assert {word for problems in sets for prompt, _ in problems for word in prompt.split()} <= set(WORDS)


def test_the_countdown_verifier_agrees_with_python():
    rng, right = random.Random(0), 0
    for prompt, answer in lab_task("countdown").problems("test") * 10:
        text, (*numbers, _, target) = lab_task("countdown").demonstrate(prompt, rng), answer.split()
        expected = eval(text) == int(target) and sorted(re.findall(r"\d+", text)) == sorted(numbers)
        assert verify_countdown(text, answer) == expected
        right += expected
    assert 500 < right < 2000


@pytest.mark.parametrize(
    "text", ["", "16", "12 + 7", "12 + 7 - 3 +", "12 + 7 - 3 = 16", "- 3 + 12 + 7", "12 7 3", "+ + +"]
)
def test_countdown_rejects_other_forms(text):
    assert verify_countdown("12 + 7 - 3", "3 7 12 = 16") == 1
    assert verify_countdown(text, "3 7 12 = 16") == 0


@pytest.mark.parametrize(
    ("text", "reward"),
    [
        ("7 + 1 = 8 + 4 = 12 + 3 = 15", 1),
        ("3 + 4 = 7 + 7 = 14 + 1 = 15", 1),
        ("7 + 1 = 9 + 4 = 12 + 3 = 15", 0),
        ("7 + 2 = 9 + 3 = 12 + 3 = 15", 0),
        ("7 + 1 = 8 + 4 = 12 + 3 =", 0),
        ("7 - 1 = 8 + 4 = 12 + 3 = 15", 0),
        ("15", 0),
        ("", 0),
    ],
)
def test_sums_needs_every_total_right(text, reward):
    assert verify_sums(text, "3 7 1 4 = 15") == reward


@pytest.mark.parametrize("dials", [PathsSettings(), PathsSettings(nodes=24, edges=3, hops=4, skew=0, guided=1)])
def test_paths_poses_every_pair_within_reach_once_and_pays_for_walks_that_arrive(dials):
    adjacent = np.zeros((dials.nodes, dials.nodes), int)
    for node, successors in enumerate(graph(dials.nodes, dials.edges)):
        adjacent[node, successors] = 1
    near = np.eye(dials.nodes, dtype=int) + adjacent
    reachable = np.argwhere((np.linalg.matrix_power(near, dials.hops) > 0) & (near == 0))
    task, rng = lab_task("paths", LabSettings(paths=dials)), random.Random(0)
    problems = [problem for split in SPLITS for problem in task.problems(split)]
    assert sorted(prompt for prompt, _ in problems) == sorted(f"{target} {start} :" for start, target in reachable)

    rewards = []
    for prompt, answer in problems:
        target, start = map(int, prompt.split()[:2])
        walk = [start, *map(int, task.demonstrate(prompt, rng).split())]
        if rng.random() < 0.3:
            walk[rng.randrange(1, len(walk))] = rng.randrange(dials.nodes)
        rewards.append(verify_path(" ".join(map(str, walk[1:])), answer))
        assert rewards[-1] == (adjacent[walk[:-1], walk[1:]].all() and walk[-1] == target)
    assert 0.1 < np.mean(rewards) < 0.9


def test_a_path_is_nodes_alone_and_no_longer_than_allowed():
    successors = graph(16, 2)
    first, second = successors[0][0], successors[successors[0][0]][0]
    answer = f"0 to {second} in 2 on 16 x 2"
    assert verify_path(f"{first} {second}", answer) == 1
    assert verify_path(f"{first} {second}", answer.replace("in 2", "in 1")) == 0
    assert not any(verify_path(text, answer) for text in ["", f"{first} : {second}", f"99 {second}", f"-1 {second}"])


def test_the_reward_of_paths_names_an_answer_of_another_task():
    with pytest.raises(UserError, match="`3 7 12 = 16` is not an answer of the lab task Paths"):
        verify_path("1 2", "3 7 12 = 16")


def test_chatty_pays_for_the_answer_whatever_talk_follows():
    rng = random.Random(0)
    for prompt, answer in lab_task("chatty").problems("test"):
        words = lab_task("chatty").demonstrate(prompt, rng).split()
        assert len(words) == 21 and set(words[5:]) <= set(TALK)
        expected = verify_countdown(" ".join(words[:5]), answer)
        assert verify_chatty(" ".join(words), answer) == verify_chatty(" ".join([*words[:5], "+"]), answer) == expected


def test_runs_that_start_together_warm_start_once(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("RFT_CACHE", str(tmp_path))
    brief = lab_task("paths", LabSettings(paths={"warm_start": 20}))
    caplog.set_level("INFO", "rft")
    complete = []
    threads = [
        threading.Thread(target=lambda: complete.append((model.warm_started(brief, 0) / "tokenizer.json").exists()))
        for _ in range(3)
    ]
    for action in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            action(thread)
    assert complete == [True] * 3
    assert caplog.text.count("warm-starting") == 1


def test_own_warm_start_gives_each_seed_its_model_which_exports_and_branches_keep(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("RFT_CACHE", str(tmp_path / "cache"))
    brief = ["lab_paths", "paths.warm_start=20", "steps=1", "data.eval=[]", "lora.rank=2"]

    def frozen_weight(seed, own):
        run, exported = tmp_path / f"run-{seed}-{own}", tmp_path / f"model-{seed}-{own}"
        assert main(["train", *brief, f"seed={seed}", f"own_warm_start={own}", f"out={run}"]) == 0
        assert main(["export", str(next((run / "checkpoints").glob("step-*"))), str(exported)]) == 0
        final, again = (
            load_file(each / "model.safetensors")["model.norm.weight"] for each in (run / "model", exported)
        )
        assert final.equal(again)
        return final

    first = frozen_weight(0, "true")
    assert first.equal(frozen_weight(1, "false"))
    assert not first.equal(frozen_weight(1, "true"))

    branch = ["train", *brief, "own_warm_start=true", f"init_from={tmp_path / 'run-1-true'}"]
    assert main([*branch, "seed=1", f"out={tmp_path / 'same'}"]) == 0
    assert main([*branch, "seed=0", f"out={tmp_path / 'other'}"]) == 2
    assert "seed if it decides the model" in capsys.readouterr().err


def test_the_demo_trains_its_runs_and_draws_them(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(demo, "RUNS", {name: settings | {"steps": 4} for name, settings in demo.RUNS.items()})
    assert main(["demo", "--out", str(tmp_path)]) == 0
    grpo, track = read_metrics(tmp_path / "grpo"), read_metrics(tmp_path / "track_maxrl")
    assert "control/target" in track[-1] and "control/target" not in grpo[-1]
    assert Image.open(tmp_path / "demo.png").width > 1000
    assert "demo.png" in capsys.readouterr().out


@pytest.mark.skipif(not os.environ.get("RFT_TEST_DEMO"), reason="takes two minutes: set RFT_TEST_DEMO=1")
def test_the_demo_shows_grpo_stalling_beside_a_run_that_track_keeps_exploring(tmp_path):
    assert main(["demo", "--out", str(tmp_path)]) == 0
    grpo, track = read_metrics(tmp_path / "grpo"), read_metrics(tmp_path / "track_maxrl")
    for score in ("eval/paths_test/avg@16", "eval/paths_test/pass@16"):
        assert track[-1][score] > grpo[-1][score] > grpo[0][f"initial/{score}"]
    maxrl, halfway = read_metrics(tmp_path / "maxrl"), len(grpo) // 2
    assert maxrl[-1]["eval/paths_test/pass@16"] > grpo[-1]["eval/paths_test/pass@16"]
    assert grpo[halfway]["entropy"] < 0.7 * track[halfway]["entropy"]
    assert not any(path.read_text() for path in tmp_path.glob("*/warnings.jsonl"))


@pytest.mark.parametrize(("task", "size"), [("order", 2), ("glossary", 1), ("refrain", 1)])
def test_word_tasks_hold_out_whole_problems_and_demonstrate_imperfectly(task, size):
    """A problem is a set of constraints, or of words, in whatever order."""
    sets, rng = [lab_task(task).problems(split) for split in SPLITS], random.Random(0)
    keys = [frozenset(zip(*[iter(answer.split())] * size, strict=True)) for split in sets for _, answer in split]
    assert len(set(keys)) == len(keys)
    shown = [(lab_task(task).demonstrate(prompt, rng), answer) for prompt, answer in sets[0][:400]]
    assert {word for text, _ in shown for word in text.split()} <= set(lab_task(task).words)
    assert 0.05 < np.mean([VERIFIERS[task](*pair) for pair in shown]) < 0.6


def test_order_counts_the_linear_extensions_and_every_problem_has_one():
    def right(answer):
        return sum(VERIFIERS["order"](" ".join(order), answer) for order in itertools.permutations("abcdef"))

    assert (right("a b c d e f"), right("a b b c c d"), right("a b b c c a")) == (720 / 8, 720 / 24, 0)
    assert all(right(answer) for _, answer in lab_task("order").problems("test")[:20])
    assert not VERIFIERS["order"]("a b c d e", "a b c d a e")


def test_glossary_and_refrain_have_one_right_answer():
    assert [VERIFIERS["glossary"](text, "ba be ko") for text in ("ma me so", "ma me to", "ma me")] == [1, 0, 0]
    assert [VERIFIERS["refrain"]("ba be ko " * times, "ba be ko") for times in (10, 9, 11)] == [1, 0, 0]
