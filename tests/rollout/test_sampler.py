import collections

import numpy as np
import pytest
import torch
import transformers
from parts import CPU, plain_model, plain_scores, policy_of
from scipy import stats
from tiny import GEMMA_2, long_rope, save_tiny_model

from rft.config import ComputeSettings, LoraSettings
from rft.policy import ChatTokenizer, Response, attention, load_policy
from rft.rollout import Request, Sampling, TorchSampler, decoders, torch_sampler
from rft.rollout.wrappers import LongestFirst

PROMPTS = [[5, 9, 2, 17, 30], [7], [11, 3, 3], [40, 41, 42, 43, 44, 45, 46]]
# So many stop tokens that rows finish at all sorts of lengths.
EOS_IDS = [0, 8, 16, 24, 32, 48]


def sample(policy, sampling, prompts=PROMPTS, eos_ids=EOS_IDS, seed=0, **options):
    requests = [Request(prompt, seed + index) for index, prompt in enumerate(prompts)]
    groups = TorchSampler(policy, eos_ids, **options).sample(requests, sampling)
    return [response for group in groups for response in group]


def tokens_of(responses):
    return [response.tokens for response in responses]


@pytest.mark.parametrize(
    ("architecture", "changes"),
    [
        *[(name, {}) for name in ("qwen2", "qwen3", "llama", "phi3", "gpt2", "bloom", "mamba")],
        ("mistral", {"sliding_window": 4}),
        ("gemma2", GEMMA_2),
        ("lfm2", {"layer_types": ["conv", "full_attention"]}),
    ],
)
def test_greedy_sampling_equals_generate(tmp_path, architecture, changes):
    folder = save_tiny_model(tmp_path, architecture, **changes)
    model, expected = plain_model(folder), []
    for prompt in PROMPTS:
        ids = torch.tensor([prompt])
        output = model.generate(
            ids, attention_mask=torch.ones_like(ids), do_sample=False, max_new_tokens=12, eos_token_id=EOS_IDS
        )
        expected += [output[0, len(prompt) :].tolist()] * 2
    assert tokens_of(sample(policy_of(folder), Sampling(2, 12, temperature=0))) == expected


@pytest.mark.parametrize(
    ("architecture", "changes"), [("qwen2", {}), ("gpt2", {}), ("mistral", {"sliding_window": 4}), ("gemma2", GEMMA_2)]
)
def test_merged_responses_say_the_same_from_one_row_for_each_distinct_prefix(tmp_path, architecture, changes):
    folder, sampling = save_tiny_model(tmp_path, architecture, **changes), Sampling(8, 10, temperature=0.7, top_k=2)
    policy, rows = policy_of(folder, merge_responses=True), []
    policy.model.get_input_embeddings().register_forward_pre_hook(lambda _, ids: rows.append(len(ids[0])))
    responses = sample(policy, sampling)

    assert tokens_of(responses) == tokens_of(sample(policy_of(folder, share_prefixes=False), sampling))
    expected = plain_scores(plain_model(folder), responses, 0.7).detach()
    np.testing.assert_allclose(np.concatenate([r.scores for r in responses]).T, expected, atol=1e-4)
    prefixes = [{(*r.prompt, *r.tokens[:said]) for r in responses if said < len(r.tokens)} for said in range(10)]
    assert rows == [len(distinct) for distinct in prefixes if distinct]
    assert sum(rows) < sum(map(len, tokens_of(responses)))


def test_the_budget_counts_a_prompt_in_each_merged_row(tiny_model):
    policy, rows = policy_of(tiny_model, merge_responses=True), []
    policy.model.get_input_embeddings().register_forward_pre_hook(lambda _, ids: rows.append(len(ids[0])))
    cache_of_four_rows = 4 * (28 + 3) * (2 * 2 * 16 * 4)
    sampler = TorchSampler(policy, EOS_IDS, memory_gb=cache_of_four_rows / 2**30)
    (group,) = sampler.sample([Request([1] * 28, 0)], Sampling(16, 3))
    assert len(group) == 16
    assert max(rows) <= 4


def test_long_responses_are_not_merged(tiny_model):
    policy, rows = policy_of(tiny_model, merge_responses=True), []
    policy.model.get_input_embeddings().register_forward_pre_hook(lambda _, ids: rows.append(len(ids[0])))
    sample(policy, Sampling(3, 26, temperature=0), eos_ids=[])
    assert set(rows[1:]) == {3 * len(PROMPTS)}


@pytest.mark.parametrize("share_prefixes", [True, False])
def test_the_samplers_scores_are_those_of_the_tempered_model(tiny_model, share_prefixes):
    responses = sample(policy_of(tiny_model, share_prefixes=share_prefixes), Sampling(6, 16, temperature=0.6))
    expected = plain_scores(plain_model(tiny_model), responses, 0.6).detach()
    assert len({len(response.tokens) for response in responses}) > 5
    np.testing.assert_allclose(np.concatenate([r.scores for r in responses]).T, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("architecture", "changes"), [("qwen2", {}), ("gpt2", {}), ("mistral", {"sliding_window": 9}), ("gemma2", GEMMA_2)]
)
def test_a_start_that_all_prompts_share_is_read_once_and_changes_nothing(tmp_path, monkeypatch, architecture, changes):
    monkeypatch.setattr(decoders, "SHORTEST_COMMON_PREFIX", 6)
    monkeypatch.setattr(attention, "QUERIES_AT_ONCE", 4)
    folder, start = save_tiny_model(tmp_path, architecture, **changes), [3, 1, 4, 1, 5, 9, 2]
    policy, shapes, prompts = policy_of(folder), [], [start, *(start + prompt for prompt in PROMPTS)]
    policy.model.get_input_embeddings().register_forward_pre_hook(lambda _, ids: shapes.append(ids[0].shape))
    responses = sample(policy, Sampling(3, 10), prompts)

    assert shapes[:2] == [(1, 6), (5, 8)]
    assert tokens_of(responses) == tokens_of(sample(policy_of(folder, share_prefixes=False), Sampling(3, 10), prompts))
    expected = plain_scores(plain_model(folder), responses, 1.0).detach()
    np.testing.assert_allclose(np.concatenate([r.scores for r in responses]).T, expected, atol=1e-4)


def test_each_token_is_the_models_own_choice_on_both_sides_of_longropes_switch(tmp_path):
    folder = save_tiny_model(tmp_path, "phi3", **long_rope(switch=8))
    model, responses = plain_model(folder), sample(policy_of(folder), Sampling(1, 6, temperature=0), eos_ids=[])
    for response in responses:
        ids = list(response.prompt)
        for _ in range(6):
            ids.append(model(torch.tensor([ids])).logits[0, -1].argmax().item())
        assert response.prompt + response.tokens == ids
    assert [response.scores is None for response in responses] == [True, False, True, True]


def test_wide_layers_take_the_fast_product_and_are_left_as_they_were(tmp_path):
    folder = save_tiny_model(tmp_path, "qwen2", hidden_size=256, num_hidden_layers=1, initializer_range=0.05)
    policy = policy_of(folder)
    torch.nn.init.normal_(policy.model.model.layers[0].self_attn.q_proj.bias)
    responses = sample(policy, Sampling(3, 6))
    expected = policy.score(responses, 1.0)
    np.testing.assert_allclose(np.concatenate([r.scores for r in responses]).T, torch.stack(expected), atol=1e-4)
    policy.model.model.layers[0].self_attn.o_proj.weight.data.zero_()
    assert not policy.model.model.layers[0].self_attn.o_proj(torch.ones(8, 256)).any()


def test_in_bf16_the_sampler_agrees_with_the_trainer_despite_huge_attention_scores(tmp_path):
    policy = policy_of(save_tiny_model(tmp_path, "qwen2"), precision="bf16")
    for layer in policy.model.model.layers:
        # In the dimensions that rotate slowest, as in Qwen2.5.
        layer.self_attn.q_proj.bias.data[3::4], layer.self_attn.k_proj.bias.data[3::4] = 60, 150
    responses = sample(policy, Sampling(8, 12))
    sampled = np.concatenate([response.scores[:, 0] for response in responses])
    assert np.abs(sampled - policy.score(responses, 1.0).logp.numpy()).mean() < 0.02


@pytest.mark.parametrize("rank", [0, 2])
def test_in_bf16_no_weight_is_cast_again_for_each_token(tiny_model, rank):
    policy = load_policy(tiny_model, ComputeSettings(precision="bf16"), CPU, 64, lora=LoraSettings(rank=rank))
    with torch.profiler.profile(record_shapes=True) as profile:
        sample(policy, Sampling(1, 3), eos_ids=[])
    casts = [event for event in profile.events() if event.name == "aten::_to_copy"]
    gate_and_up_of_two_layers = 4
    assert sum(event.input_shapes[0] == [48, 32] for event in casts) == gate_and_up_of_two_layers


def test_samples_depend_on_the_seed_and_not_on_how_they_are_batched(tiny_model, monkeypatch):
    policy, sampling = policy_of(tiny_model), Sampling(5, 20)
    expected = tokens_of(sample(policy, sampling))
    assert tokens_of(sample(policy, sampling, seed=100)) != expected
    assert tokens_of(sample(policy_of(tiny_model, share_prefixes=False), sampling)) == expected
    for memory_gb in (1e-9, 2e-5, 8e-5):
        assert tokens_of(sample(policy, sampling, memory_gb=memory_gb)) == expected
    monkeypatch.setitem(torch_sampler.TOKENS_BETWEEN_LOOKS, "cpu", 4)
    assert tokens_of(sample(policy, sampling)) == expected


def test_longest_first_gives_the_same_groups_with_less_padding(tiny_model):
    policy, sampling, shapes = policy_of(tiny_model), Sampling(1, 1), []
    policy.model.get_input_embeddings().register_forward_pre_hook(lambda _, ids: shapes.append(ids[0].shape))
    requests = [Request([seed + 1] * length, seed) for seed, length in enumerate([2, 40, 3, 40, 2, 3])]
    sampler = TorchSampler(policy, EOS_IDS, memory_gb=24_000 / 2**30)
    expected = list(map(tokens_of, sampler.sample(requests, sampling)))
    assert shapes == [(2, 40), (2, 40), (2, 3)]
    assert list(map(tokens_of, LongestFirst(sampler).sample(requests, sampling))) == expected
    assert shapes[3:] == [(2, 40), (4, 3)]


def test_a_prompt_is_read_once_finished_rows_leave_and_the_budget_holds(tiny_model):
    policy, shapes = policy_of(tiny_model), []
    policy.model.get_input_embeddings().register_forward_pre_hook(lambda _, ids: shapes.append(ids[0].shape))
    responses = sample(policy, Sampling(8, 20))
    assert shapes[0] == (4, 7)
    assert sum(rows for rows, _ in shapes[1:]) == sum(len(response.tokens) - 1 for response in responses)

    shapes.clear()
    cache_of_three_rows = 3 * 20 * (2 * 2 * 16 * 4)
    sample(policy, Sampling(8, 20), memory_gb=cache_of_three_rows / 2**30)
    assert max(rows for rows, _ in shapes) <= 3


@pytest.mark.parametrize(("top_p", "top_k"), [(1.0, 0), (0.8, 0), (1.0, 5), (0.7, 10)])
def test_samples_follow_our_settings_whatever_the_generation_config_says(tmp_path, top_p, top_k):
    folder = save_tiny_model(tmp_path)
    transformers.GenerationConfig(do_sample=True, top_k=1, repetition_penalty=5.0).save_pretrained(folder)
    logits = plain_model(folder)(torch.tensor([PROMPTS[0]])).logits[:, -1].detach().double() / 1.3
    logits = transformers.TopPLogitsWarper(top_p)(None, transformers.TopKLogitsWarper(top_k or 64)(None, logits))
    probs, draws = logits.softmax(-1)[0].numpy(), 20_000

    responses = sample(policy_of(folder), Sampling(draws, 1, 1.3, top_p, top_k), PROMPTS[:1])
    counts = collections.Counter(response.tokens[0] for response in responses)
    allowed = np.flatnonzero(probs)
    assert set(counts) <= set(allowed)
    assert stats.chisquare([counts[token] for token in allowed], draws * probs[allowed]).pvalue > 1e-3


def test_every_declared_eos_ends_a_response_even_in_the_last_position(tmp_path):
    folder = save_tiny_model(tmp_path, eos_token_id=8, pad_token_id=8)
    transformers.GenerationConfig(eos_token_id=[16, 24]).save_pretrained(folder)
    eos_ids = ChatTokenizer(folder).eos_ids
    responses = sample(policy_of(folder), Sampling(100, 3, 2.0), eos_ids=eos_ids)

    assert eos_ids == [0, 8, 16, 24]
    assert {response.tokens[-1] for response in responses if not response.truncated} == set(eos_ids)
    assert any(len(response.tokens) == 3 and not response.truncated for response in responses)
    for response in responses:
        assert response.truncated == (response.tokens[-1] not in eos_ids)
        assert not set(response.tokens[:-1]) & set(eos_ids)


def test_ids_past_the_tokenizer_decode_to_nothing(tiny_model):
    tokenizer = ChatTokenizer(tiny_model)
    one, two = tokenizer.hf.convert_tokens_to_ids(["1", "2"])
    assert tokenizer.decode([Response([1], [one, 63, two, 0])]) == ["1 2"]
    assert tokenizer.pieces([one, 63, two, 0]) == ["1", "", " 2", " <eos>"]
