# Table 1 of arXiv 2602.09782, and Phi-4 from its later version. See docs/paper_scale.md.
base: base/flexible_control.yaml
runs:
  math_7b:
    eval:
      - &maths
        data: [aime24, aime25, amc, math500, gsm8k, olympiadbench]  # amc is ours: the paper's also has 2024
        protocol: flexible_control
        label: flexible_control
        max_new_tokens: 3072  # ours, as in training
        vllm.memory_fraction: 0.85
  7b:
    model: Qwen/Qwen2.5-7B
    rollout.max_new_tokens: 8192
    eval:
      - &long {<<: *maths, max_new_tokens: 8192}  # ours, as in training
  phi4:  # ours: we do not have the later version's settings, so these are Qwen2.5-7B's
    model: microsoft/phi-4
    rollout.max_new_tokens: 8192
    vllm.tensor_parallel: 2
    slurm: {nodes: 2}
    eval:
      - *long
      - {<<: *long, data: [gpqa, mmlu_redux]}
      - {<<: *long, data: [livecodebench]}  # last, since it needs bubblewrap on the nodes
grid:
  # The baselines' constants are ours: the paper gives only GRPO's. docs/methods.md has them.
  method.name: [grpo, clip_higher, clip_lower, entropy_bonus, clip_cov, sapo, gspo, id, did, od]
seeds: [0]  # ours
slurm: {gpus_per_node: 8, timeout_min: 1440}

shapes:
  Qwen/Qwen2.5-Math-7B: &qwen
    {vocab_size: 152064, hidden_size: 3584, intermediate_size: 18944, num_hidden_layers: 28,
     num_attention_heads: 28, num_key_value_heads: 4}
  Qwen/Qwen2.5-7B: *qwen
  microsoft/phi-4:
    {vocab_size: 100352, hidden_size: 5120, intermediate_size: 17920, num_hidden_layers: 40,
     num_attention_heads: 40, num_key_value_heads: 10}
