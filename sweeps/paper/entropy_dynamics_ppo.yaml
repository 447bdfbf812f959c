# Table 2 of arXiv 2602.03392. Prepare the data first: docs/paper_scale.md.
base: base/entropy_dynamics.yaml
set: {method.name: ppo}  # ours: Table 1's other settings, and verl's defaults for the critic and GAE
runs:
  ppo:
  ppo_clip_b: {method.filters: [clip_b]}  # ours: the mu of Table 1's runs
  ppo_clip_v: {method.filters: [clip_v]}
seeds: [0]  # ours
eval:
  - {data: [aime24, aime25, dapo500], protocol: entropy_dynamics, vllm.memory_fraction: 0.85}
slurm: {nodes: 2, gpus_per_node: 8, timeout_min: 1440}  # ours: on one node the critic leaves vLLM too little

shapes:
  Qwen/Qwen2.5-7B-Instruct:
    {vocab_size: 152064, hidden_size: 3584, intermediate_size: 18944, num_hidden_layers: 28,
     num_attention_heads: 28, num_key_value_heads: 4}
