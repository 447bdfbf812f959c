"""What a method sees of each token: its id, its place, its response's length, and the initial model's scores."""

import pytest
import torch
from parts import plain_model, plain_scores, trainer_of

SEEING = """
import rft

class Seeing(rft.GRPO):
    def loss(self, tokens):
        self.state.setdefault("seen", []).append(tokens)
        return super().loss(tokens).plus(0.1 * (tokens.logp - tokens.ref_logp).square())
"""


@pytest.mark.parametrize("rank", [0, 2], ids=["full", "lora"])
def test_the_rollout_and_every_micro_batch_see_the_same_tokens(tiny_model, tmp_path, rank):
    (tmp_path / "seeing.py").write_text(SEEING)
    settings = {"method.name": f"{tmp_path}/seeing.py:Seeing", "lora.rank": rank, "rollout.temperature": 0.7}
    trainer = trainer_of(tiny_model, settings, {"optim": {"lr": 0.03, "updates": 2, "micro_batch_tokens": 40}})
    trainer.collector.sampler.eos_ids = torch.arange(0, 64, 8)
    trainer.step(1)
    trainer.algorithm.objective.state.clear()
    batch = trainer.step(2).batch

    with torch.no_grad():
        ref_logp, ref_entropy, _ = plain_scores(plain_model(tiny_model), batch.responses, 0.7).float()
    ids = [response.tokens for response in batch.responses]
    expected = {
        "token": torch.tensor([token for tokens in ids for token in tokens]),
        "position": torch.tensor([place for tokens in ids for place in range(len(tokens))]),
        "length": torch.tensor([len(tokens) for tokens in ids for _ in tokens]),
        "ref_logp": ref_logp,
        "ref_entropy": ref_entropy,
    }
    seen = trainer.algorithm.objective.state["seen"]
    assert len(seen) > 2 and len(expected["length"].unique()) > 2
    assert (batch.rollout.logp - ref_logp).abs().max() > 0.1
    for name, values in expected.items():
        torch.testing.assert_close(getattr(batch.rollout, name), values, rtol=0, atol=1e-4)
        torch.testing.assert_close(torch.cat([getattr(tokens, name) for tokens in seen]), values, rtol=0, atol=1e-4)
    assert trainer.initial_model.cache_info().hits == 1, "one pass a step"


def test_the_initial_model_is_not_loaded_unless_a_method_asks(tiny_model):
    trainer = trainer_of(tiny_model)
    trainer.step(1)
    assert trainer.initial_model.cache_info().currsize == 0
