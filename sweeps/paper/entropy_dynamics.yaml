# Table 1 of arXiv 2602.03392. Prepare the data first: docs/paper_scale.md.
base: base/entropy_dynamics.yaml
runs:
  7b:
  14b:
    model: Qwen/Qwen2.5-14B-Instruct
    vllm.tensor_parallel: 2
    slurm: {nodes: 2}
grid:
  method.name: [grpo, clip_b, clip_v]  # mu is 2.5 and 8.5, from the authors' configs; the paper gives none
seeds: [0]  # ours
eval:
  - {data: [aime24, aime25, dapo500], protocol: entropy_dynamics, vllm.memory_fraction: 0.85}
slurm: {gpus_per_node: 8, timeout_min: 1440}  # ours

shapes:
  Qwen/Qwen2.5-7B-Instruct:
    {vocab_size: 152064, hidden_size: 3584, intermediate_size: 18944, num_hidden_layers: 28,
     num_attention_heads: 28, num_key_value_heads: 4}
  Qwen/Qwen2.5-14B-Instruct:
    {vocab_size: 152064, hidden_size: 5120, intermediate_size: 13824, num_hidden_layers: 48,
     num_attention_heads: 40, num_key_value_heads: 8}
