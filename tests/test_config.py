import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from tiny import tiny_settings

import rft
from rft import load_config
from rft.cli import main
from rft.methods import BUILT_IN
from rft.presets import PRESETS


def test_three_settings_make_a_config_and_every_public_name_exists():
    config = load_config(None, "model=m", "data.train=gsm8k_train", "out=007")
    assert (config.out, config.method["name"], config.reward) == ("007", "grpo", "math")
    assert all(getattr(rft, name) for name in rft.__all__)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_builds_on_its_base_and_overrides_win(tmp_path, encoding):
    (tmp_path / "parent.yaml").write_text("base: lab\nseed: 5\n")
    text = "base: parent.yaml\r\nout: 2026-01-02\r\noptim.lr: 1e-5\r\nmethod: {name: entropic, kp: 2}\r\n"
    (tmp_path / "run.yaml").write_bytes(text.encode(encoding))
    config = load_config(tmp_path / "run.yaml", "method.target=[[0, 1], [1, 2e-1]]", "data.system=a: b # c")
    assert (config.seed, config.optim.lr, config.out, config.data.system) == (
        5,
        1e-5,
        "2026-01-02",
        "a: b # c",
    )
    assert (config.method["kp"], config.method["tau"], config.method["target"]) == (
        2,
        0.5,
        [[0, 1], [1, 0.2]],
    )


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_resolved_config_loads_as_itself(tmp_path, name):
    method = {"name": name, "filters": ["top_entropy"]} | ({"target": 0.3} if name == "steer" else {})
    config = load_config("lab", {"method": method, "optim.updates": 2})
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config.model_dump(mode="json")))
    assert load_config(tmp_path / "config.yaml") == config


@pytest.mark.parametrize(("old", "new"), [("grpo", "dr_grpo"), ("top_entropy", "clip_lower"), ("gspo", "sapo")])
def test_another_method_on_a_resolved_config_gets_its_own_defaults(tmp_path, old, new):
    config = load_config("lab", {"method.name": old, "optim.updates": 2})
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config.model_dump(mode="json")))
    expected = load_config("lab", {"method.name": new, "optim.updates": 2})
    assert load_config(tmp_path / "config.yaml", {"method.name": new}) == expected


@pytest.mark.parametrize("preset", sorted(path.stem for path in PRESETS.glob("*.yaml")))
def test_presets_leave_the_published_defaults_alone(preset):
    assert load_config(preset, "method.name=clip_b").method["mu"] == 1.5
    assert load_config(None, tiny_settings("m", "o"), "method.name=clip_b").method["mu"] == 2.5


@pytest.mark.parametrize(
    ("override", "phrases"),
    [
        ("optim.lrr=1", ["optim.lrr", "Did you mean lr?"]),
        ("rolout.prompts=1", ["rolout", "rollout"]),
        ("lr=1", ["unknown setting lr", "optim.lr"]),
        ("optim.lr=fast", ["optim.lr", "'fast'"]),
        ("optim.lr=nan", ["optim.lr", "finite"]),
        ("optim=3", ["optim is a section"]),
        ("method=steer", ["method.name=steer"]),
        ("method.name=entropik", ["entropik", "entropic"]),
        ("method.name=steer", ["method.target is required"]),
        ("method_defaults.entropik.kp=9", ["method_defaults", "entropic"]),
        ("data.weights=[3, 1]", ["data.weights has 2 values for 1"]),
        ("data={eval: [run.csv], answer_column: gol}", ["no column gol"]),
        ("data.train=[]", ["data.train is empty"]),
        ("data.train=[sums, sums]", ["two sets are called sums"]),
        ("method.mu=2", ["method.mu"]),
        ("method.filters=[gspo]", ["gspo is an objective"]),
        ("method.name=missing.py:Mine", ["missing.py"]),
        ("rollout.samples=1", ["rollout.samples", "2 or more"]),
        ("rollout.top_p=0.8", ["rollout.top_p", "eval.top_p"]),
        ("rollout.max_new_tokens=500", ["max_new_tokens", "128"]),
        ("optim.updates=99", ["optim.updates", "16 responses"]),
        ("optim.epochs=2", ["multiple of optim.epochs"]),
        ("data.max_prompt_tokens=2", ["data.max_prompt_tokens"]),
        ("data.train=missing.jsonl", ["missing.jsonl"]),
        ("model=./missing", ["no folder ./missing"]),
        ("model=.", ["cannot load", "save_pretrained"]),
        ("model=lab:chess", ["lab:chess", "lab:"]),
        ("init_from=.", ["init_from"]),
        ("reward=maths", ["maths", "math"]),
        ("steps", ["key=value"]),
        ("data.eval=[a, b", ["data.eval", "brackets"]),
    ],
)
def test_a_mistake_gives_status_2_and_names_its_cause(tiny_model, tmp_path, monkeypatch, capsys, override, phrases):
    monkeypatch.chdir(tmp_path)
    Path("run.yaml").write_text(yaml.safe_dump(tiny_settings(tiny_model, "run")))
    Path("run.csv").write_text("question,answer\n1 + 1,2\n")
    assert main(["train", "run.yaml", override]) == 2
    out, err = capsys.readouterr()
    assert out == ""
    assert all(phrase in err for phrase in phrases), err


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ("model: m\nout: o\n  steps: 3\n", "line 3"),
        ("model: m\nsteps: 1\nsteps: 2\n", "line 3: `steps` is set twice"),
        ("model: m\ndata: {train: [x\n", "from line 2"),
        ("- model\n", "key: value"),
        ("base: bad.yaml\n", "its own base"),
        ("model: m\nout: o\n", "data.train is required"),
    ],
)
def test_a_broken_file_is_reported_with_its_line(tmp_path, capsys, text, phrase):
    (tmp_path / "bad.yaml").write_text(text)
    assert main(["train", str(tmp_path / "bad.yaml")]) == 2
    assert phrase in capsys.readouterr().err


def test_help_needs_no_torch():
    program = (
        "import contextlib, sys; from rft.cli import COMMANDS, main\n"
        "for command in [[], *[[name] for name in COMMANDS]]:\n"
        "    with contextlib.suppress(SystemExit): main([*command, '--help'])\n"
        "sys.exit('torch' in sys.modules)"
    )
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert "usage: rft train" in result.stdout
