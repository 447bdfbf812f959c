"""Choosing, combining and writing parts."""

import itertools

import pytest
import torch
from parts import rollout_of
from tiny import read_metrics, tiny_config

from rft import UserError, load_config, train
from rft.cli import main
from rft.methods import BUILT_IN, build_algorithm, override_section
from rft.methods.table import PARTS
from rft.scoring import TokenScores, score_logits

KINDS = ("advantage", "objective", "control")
EVERY_PART = [(kind, name) for kind, names in PARTS.items() for name in names]
MINE = """
import rft

class Halved(rft.Advantage):
    def advantages(self, rollout):
        return rollout.rewards - 0.5

class Reinforce(rft.Objective):
    def loss(self, tokens):
        return rft.Loss(-tokens.advantage * tokens.logp)

class Counting(rft.Control):
    bonus: float = 0.1

    def prepare(self, rollout, plan):
        self.state["steps"] = self.state.get("steps", 0) + 1
        return plan.logging({"counted": self.state["steps"]})

    def term(self, tokens):
        return -self.bonus * tokens.entropy

class ByToken(rft.Advantage):
    def advantages(self, rollout):
        return rollout.logp

class Soft(rft.Filter):
    def keep(self, rollout, advantage):
        return rollout.p

class Misspelt(rft.Control):
    def terms(self, tokens):
        return tokens.entropy

class Whole(rft.GRPO):
    pass
"""


@pytest.fixture
def mine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(MINE)


def gradient(algorithm):
    """By log p, H and E[S], at the third step, with ratios that have left 1."""
    torch.manual_seed(0)
    lengths = [3, 1, 4, 2, 5, 2] * 2
    logits = 2 * torch.randn(sum(lengths), 7)
    token = torch.multinomial(logits.softmax(-1), 1)[:, 0]
    old, everything = score_logits(logits, token), torch.arange(sum(lengths))
    known = {"value": torch.rand(len(token)), "score_initial": lambda: old, "entropy_response": lambda *_: -0.5}
    rollout = rollout_of(
        old, lengths, [[1, 0, 0, 0, 0, 0], [1, 1, 0, 1, 0, 0]], step=3, steps=9, max_new_tokens=5, **known
    )
    selection = algorithm.select(rollout, torch.ones(len(token), dtype=torch.bool))
    leaves = torch.stack(score_logits(logits + 0.3 * torch.randn_like(logits), token)).requires_grad_()
    tokens = selection.tokens(rollout, everything, TokenScores(*leaves), on_policy=False)
    (algorithm.weights(selection, rollout.response, everything, 5) * algorithm.loss(tokens).value).sum().backward()
    if algorithm.skips_zero_advantage:
        assert not leaves.grad[:, selection.plan.advantage == 0].any()
    return leaves.grad


def test_each_pair_of_parts_gives_a_gradient_or_is_refused_with_its_reason():
    refused = {}
    for (first_kind, first), (second_kind, second) in itertools.combinations(EVERY_PART, 2):
        if first_kind == second_kind:
            continue
        section = {first_kind: first, "filters" if second_kind == "filter" else second_kind: second}
        section |= {"target": 0.3} if "steer" in (first, second) else {}
        try:
            algorithm = build_algorithm(section)
        except UserError as error:
            refused[first, second] = str(error)
            continue
        assert build_algorithm(algorithm.resolved()).resolved() == algorithm.resolved()
        by_scores = gradient(algorithm)
        assert by_scores.isfinite().all() and by_scores.any(), section
    expected = {("od", control): "fight" for control in PARTS["control"]}
    expected |= {(advantage, "entropic"): "one sign" for advantage in ("nsr", "psr")}
    expected |= {("nsr", "sign_mask"): "no token", ("nsr", "group_mask"): "no token", ("nsr", "dmmpt"): "no token"}
    expected |= {("psr", "clip_b"): "no token", ("psr", "clip_v"): "no token"}
    assert refused.keys() == expected.keys()
    assert all(reason in refused[pair] for pair, reason in expected.items())


@pytest.mark.parametrize("name", sorted(BUILT_IN.keys() - {"steer"}))
def test_a_name_is_its_parts(name):
    row = BUILT_IN[name]
    spelt_out = {kind: getattr(row, kind) for kind in KINDS} | {"filters": row.filter} | row.options
    assert torch.equal(gradient(build_algorithm(spelt_out)), gradient(build_algorithm({"name": name})))


def test_an_option_reaches_the_part_that_has_it():
    section = {"name": "track", "advantage": "pkpo", "objective": {"name": "dppo", "cap": 5}, "k": 2, "target": 0.3}
    algorithm = build_algorithm(section, {"dppo": {"delta": 0.1, "cap": 9}})
    assert (algorithm.advantage.k, algorithm.control.target) == (2, 0.3)
    assert (algorithm.objective.cap, algorithm.objective.delta) == (5, 0.1)
    assert build_algorithm({"name": "track", "control": "none"}).control is None


@pytest.mark.parametrize(
    ("section", "phrase"),
    [
        ({"name": "dppo", "control": "aec", "delta": 0.1}, "could be meant for dppo or aec"),
        ({"name": "track", "advantage": "maxrl", "k": 2}, "unknown setting method.k"),
        ({"advantage": "gspo"}, "gspo is an objective, not an advantage"),
        ({"advantage": "maxlr"}, "Did you mean maxrl"),
        ({"advantage": {"k": 2}}, "name: NAME"),
        ({"name": "track", "relative": True}, "needs a target"),
        ({"name": "track", "target": 0.5, "cooling": 0.1}, "cooling has no effect beside a target"),
        ({"advantage": "mine.py:ByToken"}, "For advantages by token, override `plan`"),
        ({"filters": "mine.py:Soft"}, "one bool for each token"),
        ({"control": "mine.py:Misspelt"}, "must define `term`"),
        ({"filters": "clip_b", "mu": 1}, "an added filter has its own options"),
        ({"objective": None}, "method.objective needs a name"),
        ({"control": "mine.py:Halved"}, "subclass of rft.Control"),
        ({"objective": "mine.py:Whole"}, "Give it as method.name"),
        ({"name": "mine.py:Whole", "advantage": "maxrl"}, "decides the advantage and the objective together"),
    ],
)
def test_a_mistake_is_named(mine, section, phrase):
    with pytest.raises(UserError, match=phrase):
        gradient(build_algorithm(section))


@pytest.mark.parametrize(
    ("stored", "change", "expected"),
    [
        ({"name": "track"}, {"advantage": "maxrl"}, {"name": "track", "advantage": "maxrl"}),
        ({"advantage": "pkpo"}, {"advantage": {"name": "qae"}}, {"advantage": "qae"}),
        ({"advantage": "pkpo"}, {"k": 2}, {"advantage": "pkpo", "k": 2}),
        ({"advantage": "pkpo"}, {"advantage": {"k": 2}}, {"advantage": "pkpo", "k": 2}),
        ({"name": "top_entropy", "clip_low": 0.1}, {"name": "gspo"}, {"name": "gspo", "clip_low": 0.1}),
    ],
)
def test_a_stored_section_can_be_changed(stored, change, expected):
    changed = override_section(build_algorithm(stored).resolved(), change)
    assert build_algorithm(changed).resolved() == build_algorithm(expected).resolved()


def test_a_part_and_its_option_may_come_as_two_overrides():
    stored = {"method.control": {"name": "entropic"}}
    for first in ({}, stored):
        method = load_config("lab", first, "method.control=track", "method.control.target=0.5").method
        assert (method["control"]["name"], method["control"]["target"]) == ("track", 0.5)
    assert load_config("lab", "method.name=track", "method.control=none").method["control"] is None


def test_what_belongs_to_a_method_comes_and_goes_with_it(tmp_path):
    assert build_algorithm({"name": "dr_grpo", "objective": "cispo"}).objective.aggregation == "fixed_length"
    for old, new, rounds in (("dapo", "grpo", 1), ("grpo", "dapo", 10)):
        (tmp_path / "config.yaml").write_text(load_config("lab", {"method.name": old}).model_dump_json())
        assert load_config(tmp_path / "config.yaml", {"method.name": new}).rollout.dynamic_rounds == rounds


def test_a_users_class_is_assumed_to_read_everything_and_ours_say_what_they_read(mine):
    for section in ({"name": "mine.py:Whole"}, {"control": "mine.py:Counting"}):
        assert build_algorithm(section).follows_schedule and build_algorithm(section).reads_expected_s
    ours = {name: build_algorithm({"name": name}) for name in BUILT_IN.keys() - {"steer"}}
    assert {name for name in ours if ours[name].follows_schedule} == {"id", "did", "od", "entrocraft"}
    assert {name for name in ours if ours[name].reads_expected_s} == {"clip_v"}


def test_a_users_parts_train_together_and_keep_their_state(mine, tiny_model):
    method = {"advantage": "mine.py:Halved", "objective": "mine.py:Reinforce", "control": "mine.py:Counting"}
    parent = train(tiny_config(tiny_model, "run", {"method": method | {"bonus": 0.5}, "steps": 2})).folder
    assert [row["counted"] for row in read_metrics(parent)] == [1, 2]
    trained, fresh = build_algorithm(method), build_algorithm(method)
    gradient(trained)
    fresh.load_state_dict(trained.state_dict())
    assert fresh.control.state == {"steps": 1}


@pytest.mark.parametrize(
    "method",
    [
        {"name": "track", "advantage": "maxrl"},
        {"name": "entropic", "advantage": "gae", "objective": "gspo"},
        {"name": "dapo", "control": "repo_r", "filters": "clip_b"},
    ],
)
def test_a_combination_trains_and_is_extended_exactly(tiny_model, tmp_path, method):
    settings = {"method": method, "optim.updates": 2} | ({"method.cooling": 0} if method["name"] == "track" else {})
    whole = read_metrics(train(tiny_config(tiny_model, tmp_path / "whole", settings, "steps=4")).folder)
    for steps in (2, 4):
        parts = read_metrics(train(tiny_config(tiny_model, tmp_path / "parts", settings, {"steps": steps})).folder)
    for key in ("loss", "entropy", "control/alpha"):
        assert [row[key] for row in parts] == [row[key] for row in whole]
    assert all(row["grad_norm"] > 0 for row in whole)


def test_rft_methods_shows_each_names_parts_and_their_options(capsys):
    assert main(["methods"]) == 0
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert all([name, *row.parts.values()] in rows for name, row in BUILT_IN.items())
    assert main(["methods", *BUILT_IN, "gae"]) == 0
    listing = capsys.readouterr().out
    assert "tau = 0.95  Only tokens above" in listing and "2602.03392" in listing
    assert "not stated" not in listing
