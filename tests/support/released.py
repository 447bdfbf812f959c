"""A program written against the released commit. It uses nothing but public interfaces, so any commit can run it.

python released.py interface   prints what the commit offers, one fact a line
python released.py runs        leaves run folders in the current folder
"""

import argparse
import contextlib
import dataclasses
import inspect
import io
import json
import os
import re
import sys
import tempfile
from pathlib import Path
from unittest import mock

import tokenizers
import torch
import transformers

import analysis.cli
import rft
import rft.cli
from analysis.arms import group_arms
from analysis.results import select
from analysis.runs import load_runs

REWARD = """
import os, signal
def odd(completion, answer):
    left = int(os.environ.get("COMPLETIONS_BEFORE_SIGTERM", -1))
    os.environ["COMPLETIONS_BEFORE_SIGTERM"] = str(left - 1)
    if left == 0:
        signal.raise_signal(signal.SIGTERM)
    return float(completion[:1] in set("13579"))
"""
SETTINGS = {
    "model": "toy",
    "steps": 4,
    "reward": "reward.py:odd",
    "data": {"train": "train.jsonl"},
    "rollout": {"prompts": 4, "samples": 4, "max_new_tokens": 4},
    "optim": {"lr": 3e-3, "updates": 2},
    "compute": {"device": "cpu", "threads": 1},
}
RUNS = {
    "grpo": {"optim.kl": 0.1, "ledger.every": 1, "data.eval": "unseen.jsonl", "eval": {"every": 4, "samples": 4}},
    "entropic": {"method": {"name": "entropic", "target": 0.9, "relative": True, "ki": 0.3, "filters": ["clip_b"]}},
    "od": {"method": {"name": "od", "floor": 0.99}},
    "steer": {"method": {"name": "steer", "target": 0.9, "relative": True}},
}
# A file whose `context` has since become a part of the prompt.
IN_PARTS = {"data.train": "parts.jsonl"}
# Methods whose default has since been corrected.
CORRECTED = {
    "sapo": {"method": {"name": "sapo"}},
    "kl_cov": {"method": {"name": "kl_cov", "share": 0.2, "filters": [{"name": "clip_cov", "share": 0.1, "low": 0}]}},
}
STOPPED_AFTER = 2


def make_inputs():
    """A random toy model, problems and a reward, in the current folder."""
    words = {word: index for index, word in enumerate(["<eos>", "<unk>", "+", "=", *"0123456789"])}
    backend = tokenizers.Tokenizer(tokenizers.models.WordLevel(words, unk_token="<unk>"))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    transformers.PreTrainedTokenizerFast(tokenizer_object=backend, eos_token="<eos>").save_pretrained("toy")
    torch.manual_seed(0)
    shape = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.LlamaConfig(
        vocab_size=len(words), initializer_range=0.3, bos_token_id=None, eos_token_id=0, **shape
    )
    transformers.LlamaForCausalLM(config).save_pretrained("toy")
    for name, firsts in {"train": range(3), "unseen": range(3, 5)}.items():
        rows = [{"prompt": f"{a} + {b} =", "answer": str(a + b)} for a in firsts for b in range(4)]
        Path(f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    parts = [{"context": "7 +", "question": row["prompt"], "answer": row["answer"]} for row in rows]
    Path("parts.jsonl").write_text("".join(json.dumps(row) + "\n" for row in parts))
    Path("reward.py").write_text(REWARD)


def train(name, out, *overrides, stop_after=0):
    with mock.patch.dict(os.environ, COMPLETIONS_BEFORE_SIGTERM=str(stop_after - 1)):
        return rft.train(rft.load_config(None, SETTINGS, (RUNS | CORRECTED)[name], {"out": out}, *overrides))


def store_runs():
    make_inputs()
    for name, settings in RUNS.items():
        train(name, f"finished/{name}")
        held_out = 8 * 4 * ("data.eval" in settings)
        train(name, f"stopped/{name}", stop_after=held_out + 16 * STOPPED_AFTER)
    for name in CORRECTED:
        train(name, f"uncorrected/{name}")
        train(name, f"stopped/{name}", stop_after=16 * STOPPED_AFTER)
    train("od", "in_parts/whole", IN_PARTS)
    train("od", "in_parts/stopped", IN_PARTS, stop_after=16 * STOPPED_AFTER)
    assert rft.cli.main(["eval", "finished/od", "--data", "unseen.jsonl"]) == 0


def interface():
    facts = [*_python_api(), *_commands(), *_settings(), *_methods()]
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        return [*facts, *_run_folder(), *_analysis()]


def _python_api():
    for name in rft.__all__:
        value = getattr(rft, name)
        yield f"rft.{name}"
        if inspect.isfunction(value) or dataclasses.is_dataclass(value):
            yield from _signature(f"rft.{name}", value)
        own = [base for base in getattr(value, "__mro__", ()) if base.__module__.startswith("rft.")]
        yield from (f"rft.{name} is a {base.__name__}" for base in own[1:] if base.__name__ in rft.__all__)
        for member in sorted({member for base in own for member in vars(base)}):
            if not member.startswith(("_", "model_")):
                yield f"rft.{name}.{member}"
                if inspect.isfunction(method := getattr(value, member)):
                    yield from _signature(f"rft.{name}.{member}", method)
    scores = rft.score_logits(torch.zeros(1, 2), torch.zeros(1, dtype=torch.long))
    yield f"rft.score_logits returns {scores._fields}"
    for function in (group_arms, select, load_runs):
        yield from _signature(f"analysis.{function.__name__}", function)


def _signature(name, function):
    """Facts that stay true when a parameter with a default is added at the end."""
    signature = inspect.signature(function)
    for place, parameter in enumerate(signature.parameters.values()):
        yield f"{name} parameter {place}: {parameter.replace(annotation=parameter.empty)}"
    for count in range(len(signature.parameters) + 1):
        with contextlib.suppress(TypeError):
            signature.bind(*[None] * count)
            yield f"{name} takes {count} arguments"


def _parser(main, *command):
    with mock.patch.object(argparse.ArgumentParser, "print_help", autospec=True) as print_help:
        with contextlib.suppress(SystemExit):
            main([*command, "--help"])
        return print_help.call_args.args[0]


def _commands():
    names = next(action.choices for action in _parser(rft.cli.main)._actions if action.choices)
    parsers = {f"rft {name}": _parser(rft.cli.main, name) for name in names}
    for command, parser in (parsers | {"python -m analysis": _parser(analysis.cli.main)}).items():
        yield command
        for place, _ in enumerate(action for action in parser._actions if not action.option_strings):
            yield f"{command} argument {place}"
        for action in parser._actions:
            values = {None: "a value", 0: "no value"}.get(action.nargs, "values")
            for flag in set(action.option_strings) - {"-h", "--help"}:
                yield f"{command} {flag} takes {values}"
            yield from (f"{command} {action.dest} may be {choice}" for choice in action.choices or ())


def _flatten(values, prefix=""):
    for key, value in values.items():
        if isinstance(value, dict) and value:
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key} = {json.dumps(value)}"


def _config(source, *overrides):
    return rft.load_config(source, *overrides).model_dump(mode="json")


def _settings():
    defaults = list(_flatten(_config(None, "model=MODEL", "out=OUT", "data.train=DATA")))
    yield from (f"default {setting}" for setting in defaults)
    for preset in ("lab", "lab_sums"):
        yield from (f"preset {preset} {setting}" for setting in _flatten(_config(preset)) if setting not in defaults)
        for name in ("entropic", "clip_b", "clip_v"):
            yield from (f"preset {preset} {name} {option}" for option in _options(preset, name))


def _options(source, name):
    settings = {"model": "MODEL", "out": "OUT", "data.train": "DATA", "optim.updates": 4, "method.name": name}
    settings |= {"method.target": 0.5} if name == "steer" else {}
    return [option for option in _flatten(_config(source, settings)["method"]) if not option.startswith("name =")]


def _methods():
    with contextlib.redirect_stdout(io.StringIO()) as listing:
        rft.cli.main(["methods"])
    for name, kind in re.findall(r"^(\w+) \((objective|filter)\)", listing.getvalue(), re.MULTILINE):
        yield f"method {name} is of kind {kind}"
        with contextlib.suppress(rft.UserError):  # A later method may have an option without a default.
            yield from (f"method {name} {option}" for option in _options(None, name))


def _run_folder():
    make_inputs()
    for name in RUNS:
        train(name, f"runs/{name}", "steps=2")
    train("grpo", "runs/did", "steps=2", "method.name=did")
    for run in sorted(Path("runs").iterdir()):
        row = json.loads((run / "metrics.jsonl").read_text().splitlines()[-1])
        own = row if run.name == "grpo" else [key for key in row if key.startswith(("control/", "clip/", "filter/"))]
        yield from (f"metric of {run.name}: {key}" for key in own)
    run = Path("runs/grpo")
    yield from (f"file {path.relative_to(run)}" for path in sorted(run.rglob("[a-z]*")) if path.is_file())
    for name in ("run.json", "evals/step-000002/unseen.json"):
        yield from (f"key of {name}: {key}" for key in json.loads((run / name).read_text()))
    for name in ("samples/step-000002.jsonl", "evals/step-000002/unseen.jsonl"):
        yield from (f"key of {name}: {key}" for key in json.loads((run / name).read_text().splitlines()[0]))


def _analysis():
    """The example of docs/analysis.md."""
    selection = select(group_arms(load_runs([Path("runs/grpo"), Path("runs/did")])))
    grpo, other = selection.arms[:2]
    yield f"analysis arms {grpo.label}, {other.label}"
    yield f"analysis metrics are indexed by {other.runs[0].metrics.index.name}"
    for exam, result in selection.chosen[other].items():
        difference = result.minus(selection.chosen[grpo][exam], k=exam.samples)
        yield f"analysis exam {exam.benchmark} of {exam.samples} samples"
        yield f"analysis difference lies in its interval: {difference.low <= difference.mean <= difference.high}"


if __name__ == "__main__":
    print("\n".join(interface())) if sys.argv[1] == "interface" else store_runs()
