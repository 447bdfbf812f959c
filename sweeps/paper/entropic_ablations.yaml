# Figures 4 and 7 of arXiv 2511.15248. GRPO, and the target of 0.1, are in entropic.yaml.
base: base/entropic.yaml
set: {method.name: entropic}
runs:
  plug_and_play:
    method.start: 1000  # ours: about where the paper's GRPO starts to lose entropy
  hold:
    steps: 500  # ours
    grid: {method.target: [0.05, 0.2, 0.4]}  # ours
seeds: [0]  # ours
slurm: {nodes: 8, gpus_per_node: 8, timeout_min: 1440}  # the paper's 64 GPUs; one node has the memory

shapes:
  Qwen/Qwen3-8B-Base:
    {vocab_size: 151936, hidden_size: 4096, intermediate_size: 12288, num_hidden_layers: 36,
     num_attention_heads: 32, num_key_value_heads: 8, head_dim: 128}
