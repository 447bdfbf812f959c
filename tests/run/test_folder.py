import json
import shutil

import pytest
import rewards
import torch
import transformers
import yaml
from parts import plain_model
from tiny import read_metrics, read_weights, save_tiny_model, tiny_config

from analysis.runs import load_runs
from rft import UserError, load_config, train
from rft.run.folder import checkpoints_of, read_record

RIGHT_OR_WRONG = f"{rewards.__file__}:starts_odd"
SETTINGS = {
    "checkpoint": {"every": 1, "keep": 3},
    "data.eval": "countdown_test",
    "eval.limit": 5,
    "correct": RIGHT_OR_WRONG,
}


@pytest.fixture(scope="module")
def finished(tiny_model, tmp_path_factory):
    return train(tiny_config(tiny_model, tmp_path_factory.mktemp("run"), SETTINGS)).folder


@pytest.fixture
def run(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "moved", symlinks=True)


def contents(run):
    return {path: path.read_bytes() for path in run.rglob("*") if path.is_file() and path.name != ".lock"}


def test_what_a_finished_run_holds(finished, tiny_model):
    record, rows = read_record(finished), read_metrics(finished, times=True)
    assert (record["format"], record["state"], record["step"]) == (1, "finished", 4)
    assert record["packages"]["torch"] == torch.__version__
    assert record["data"]["train"]["problems"] == 256
    assert load_config(finished / "config.yaml") == tiny_config(tiny_model, finished, SETTINGS)
    assert [path.name[-1] for path in checkpoints_of(finished)] == ["2", "3", "4"]
    assert [row["step"] for row in rows] == [1, 2, 3, 4]
    promised = "reward entropy loss grad_norm clip_frac dropped_frac response_length truncated_frac tokens"
    assert {*promised.split(), "time/step", "time/rollout", "time/update"} <= set(rows[0])

    correct = json.loads((finished / "evals/step-000004/countdown_test.json").read_text())["correct"]
    assert rows[-1]["eval/countdown_test/avg@8"] == sum(correct) / 40
    assert rows[-1]["eval/countdown_test/pass@8"] == sum(count > 0 for count in correct) / 5


def test_the_first_weights_scores_start_the_curve(tiny_model, tmp_path):
    (tmp_path / "reward.py").write_text("def short(completion, answer): return float(len(completion) % 2)")
    settings = {"reward": f"{tmp_path}/reward.py:short", "correct": None, "steps": 2, "eval.every": 1}
    run = train(tiny_config(tiny_model, tmp_path / "run", SETTINGS, settings)).folder
    counts = [json.loads(path.read_text())["correct"] for path in sorted(run.glob("evals/*/countdown_test.json"))]
    curve = load_runs([run])[0].series("eval/countdown_test/avg@8")
    assert curve.to_dict() == {step: sum(correct) / 40 for step, correct in enumerate(counts)}
    assert read_metrics(run)[0]["initial/eval/countdown_test/avg@8"] == curve[0] > 0


@pytest.mark.parametrize("tied", [False, True])
def test_the_saved_model_is_the_trained_one(tmp_path, tied):
    source = save_tiny_model(tmp_path / "model", tie_word_embeddings=tied)
    (tmp_path / "model/generation_config.json").write_text('{"top_k": 1, "eos_token_id": [0, 9]}')
    frozen, trained = (
        plain_model(train(tiny_config(source, tmp_path / str(lr), {"optim.lr": lr})).folder / "model")
        for lr in (0, 1e-3)
    )
    ids = torch.tensor([[1, 2, 3]])
    assert torch.equal(frozen(ids).logits, plain_model(source)(ids).logits)
    assert not torch.equal(trained(ids).logits, frozen(ids).logits)
    assert trained.generation_config.eos_token_id == [0, 9]
    assert transformers.AutoTokenizer.from_pretrained(tmp_path / "0/model")("1 + 2").input_ids == [8, 2, 9]


def test_running_a_finished_run_again_touches_nothing(run, tiny_model):
    before = contents(run)
    assert train(tiny_config(tiny_model, run, SETTINGS, "optim.micro_batch_tokens=9")).step == 4
    assert contents(run) == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("optim.lr=0.5", r"optim\.lr: 0\.003 there, 0\.5 now"),
        ("method.name=dr_grpo", r"method\.name: 'grpo' there, 'dr_grpo' now"),
        ("method.filters=[clip_b]", r"method\.filters"),
        ("method.advantage=maxrl", r"method\.advantage\.name: None there, 'maxrl' now"),
        ("method.clip_high=0.3", r"method\.clip_high: 0\.2 there, 0\.3 now"),
        ("steps=2", r"steps: 4 there, 2 now"),
        ("data.train=sums_dev", r"data\.train: countdown_dev .* there, sums_dev .* now"),
    ],
)
def test_another_config_is_refused_with_the_difference(run, tiny_model, change, message):
    before = contents(run)
    with pytest.raises(UserError, match=message):
        train(tiny_config(tiny_model, run, SETTINGS, change))
    assert contents(run) == before


def test_more_steps_extend_a_run_unless_its_method_has_a_schedule(run, tiny_model, tmp_path):
    longer = train(tiny_config(tiny_model, tmp_path / "longer", SETTINGS, "steps=6")).folder
    assert read_weights(train(tiny_config(tiny_model, run, SETTINGS, "steps=6")).folder) == read_weights(longer)
    scheduled = tmp_path / "id", "method.name=id", "optim.updates=2"
    train(tiny_config(tiny_model, *scheduled))
    with pytest.raises(UserError, match="steps: 4 there, 6 now"):
        train(tiny_config(tiny_model, *scheduled, "steps=6"))


def test_a_decaying_learning_rate_falls_in_a_line_and_fixes_the_length(tiny_model, tmp_path):
    settings = tmp_path / "run", {"optim": {"lr": 0.012, "warmup": 2, "decay": 0.5}}
    train(tiny_config(tiny_model, *settings, "steps=6"))
    rates = [row["lr"] for row in read_metrics(tmp_path / "run")]
    assert rates == pytest.approx([0.006, 0.012, 0.012, 0.012, 0.008, 0.004])
    with pytest.raises(UserError, match="steps: 6 there, 8 now"):
        train(tiny_config(tiny_model, *settings, "steps=8"))


def test_a_run_from_before_a_setting_existed_goes_on(run, tiny_model):
    stored = yaml.safe_load((run / "config.yaml").read_text())
    del stored["optim"]["decay"]
    (run / "config.yaml").write_text(yaml.safe_dump(stored))
    with pytest.raises(UserError, match=r"optim.decay: 0.0 there, 0.5 now"):
        train(tiny_config(tiny_model, run, SETTINGS, "optim.decay=0.5"))
    train(tiny_config(tiny_model, run, SETTINGS, "steps=5"))
    assert len(read_metrics(run)) == 5


def test_a_branch_continues_from_another_runs_checkpoint(finished, tiny_model, tmp_path):
    parent = {"init_from": str(finished / "checkpoints/step-000002"), "steps": 2}
    assert read_weights(train(tiny_config(tiny_model, tmp_path / "same", parent)).folder) == read_weights(finished)
    control = {"method": {"name": "entropic", "target": 0.5, "relative": True}}
    first = read_metrics(train(tiny_config(tiny_model, tmp_path / "control", parent, control)).folder)[0]
    assert first["control/target"] == 0.5 * read_metrics(finished)[2]["entropy"]


def test_a_failure_is_recorded_and_a_run_without_steps_can_be_corrected(tiny_model, tmp_path):
    with pytest.raises(UserError):
        train(tiny_config("./missing", tmp_path))
    assert read_record(tmp_path)["state"] == "failed"
    assert "./missing" in read_record(tmp_path)["error"]
    assert train(tiny_config(tiny_model, tmp_path)).step == 4


@pytest.mark.parametrize("deleted", ["checkpoints", "checkpoints/step-000004"])
def test_a_finished_run_without_its_last_checkpoint_is_not_trained_over(run, tiny_model, deleted):
    shutil.rmtree(run / deleted)
    before = contents(run)
    assert train(tiny_config(tiny_model, run, SETTINGS)).step == 4
    for steps, message in ((9, "no checkpoint"), (3, "4 there, 3 now")):
        with pytest.raises(UserError, match=message):
            train(tiny_config(tiny_model, run, SETTINGS, {"steps": steps}))
    assert contents(run) == before


def test_a_users_method_is_checked_early_and_can_be_mended(tiny_model, tmp_path):
    code = """import numpy, rft
class Mine(rft.GRPO):
    def plan(self, rollout):
        self.state["x"] = {}
        return super().plan(rollout).logging(dict(mine=rollout.entropy.mean()))
"""
    file, run = tmp_path / "mine.py", tmp_path / "run"
    file.write_text(code.format("numpy.mean([1, 2])"))
    config = tiny_config(tiny_model, run, {"method.name": f"{file}:Mine"})
    with pytest.raises(UserError, match="`state` cannot be saved"):
        train(config)
    assert [row["mine"] for row in read_metrics(run)] == [pytest.approx(read_metrics(run)[0]["entropy"])]
    file.write_text(code.format("1.5"))
    assert train(config).step == 4


def test_foreign_folders_and_newer_formats_are_left_alone(run, tiny_model, tmp_path):
    (tmp_path / "mine/model").mkdir(parents=True)
    with pytest.raises(UserError, match="not a run folder"):
        train(tiny_config(tiny_model, tmp_path / "mine"))
    (run / "run.json").write_text('{"format": 2}')
    with pytest.raises(UserError, match="upgrade"):
        train(tiny_config(tiny_model, run, SETTINGS))


def test_long_prompts_are_counted_and_left_out(tiny_model, tmp_path, caplog):
    (tmp_path / "data.csv").write_text("question,answer\n1 + 1,2\n1 + 1 + 1 + 1,4\n")
    settings = {"data.train": str(tmp_path / "data.csv"), "data.max_prompt_tokens": 5}
    run = train(tiny_config(tiny_model, tmp_path / "run", settings)).folder
    assert "1 of the 2 prompts" in caplog.text
    (tmp_path / "data.csv").write_text("question,answer\n" + "".join(f"{'1 + ' * n}1,{n}\n" for n in range(8)))
    with pytest.raises(UserError, match=r"5 of the 8 prompts .* set data\.max_too_long=1"):
        train(tiny_config(tiny_model, tmp_path / "most", settings))
    assert train(tiny_config(tiny_model, tmp_path / "most", settings, "data.max_too_long=1", "steps=1")).step == 1
    assert "1 + 1 + 1" not in "".join(json.loads(line)["prompt"] for line in next(run.glob("samples/*")).open())
