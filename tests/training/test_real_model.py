"""A pretrained model from the Hub, on the real files."""

import os
import socket
import subprocess
import sys

import pytest
from parts import plain_model
from tiny import read_metrics

from rft import load_config, train
from rft.data import Problem
from rft.policy import ChatTokenizer
from rft.run.folder import read_jsonl

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.mark.parametrize("file", ["gsm8k/train.jsonl", "dapo/dapo-math-17k.parquet"])
def test_it_trains_with_the_maths_reward(benchmark_files, tmp_path, file):
    settings = {
        "model": MODEL,
        "data.train": str(benchmark_files / file),
        "out": str(tmp_path),
        "steps": 1,
        "rollout": {"prompts": 1, "samples": 2, "max_new_tokens": 6},
        # Every answer will be wrong, which NSR still learns from.
        "method.name": "nsr",
    }
    run = train(load_config(None, settings)).folder
    (row,), sample = read_metrics(run), read_jsonl(next(run.glob("samples/*")))[0]
    assert row["grad_norm"] > 0
    assert 0 < row["entropy"] < 5
    assert "".join(sample["tokens"]).startswith(sample["completion"])
    assert plain_model(run / "model").num_parameters() == 134_515_008


def test_prompts_go_through_the_chat_template_and_characters_survive_being_split():
    tokenizer = ChatTokenizer(MODEL, system="Be brief.")
    (ids,) = tokenizer.encode([Problem("1 + 1?", "2")], "Box it.")
    assert tokenizer.hf.decode(ids) == (
        "<|im_start|>system\nBe brief.<|im_end|>\n"
        "<|im_start|>user\n1 + 1?\n\nBox it.<|im_end|>\n<|im_start|>assistant\n"
    )
    text = "π ≈ 3, 三角形 🙂"
    assert "".join(tokenizer.pieces(tokenizer.hf(text).input_ids)) == text


def test_an_unreachable_hub_gives_status_2_and_a_remedy(tmp_path):
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{refusing.getsockname()[1]}", "HF_HOME": str(tmp_path)}
        # The Hub's client would wait for about a minute between its tries.
        impatient = "import time, rft.cli; time.sleep = lambda _: None; raise SystemExit(rft.cli.main())"
        command = [sys.executable, "-c", impatient, "train", "lab", "model=some/model", f"out={tmp_path}/run"]
        result = subprocess.run(command, env=os.environ | hub, capture_output=True, text=True, timeout=300)
    assert result.returncode == 2
    assert "hf download some/model" in result.stderr
    assert "Traceback" not in result.stderr
