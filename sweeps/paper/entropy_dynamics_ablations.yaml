# Figures 1 and 2 of arXiv 2602.03392. GRPO, and mu = 2.5 and 8.5, are in entropy_dynamics.yaml.
base: base/entropy_dynamics.yaml
runs:
  clip_b:
    method.name: clip_b
    grid: {method.mu: [2.0, 3.0]}  # ours: the ends of the range that a summary of the paper reports
  clip_v:
    method.name: clip_v
    grid: {method.mu: [7.5, 8.0]}  # ours, within that summary's 7.5 to 8.5
  sign:
    method.name: sign_mask
    steps: 200  # ours: these runs only show which way entropy moves
    grid:
      method.action: [keep, mask]
      method.samples: [positive, negative]
      method.sign: [positive, negative]
seeds: [0]  # ours
slurm: {gpus_per_node: 8, timeout_min: 1440}  # ours

shapes:
  Qwen/Qwen2.5-7B-Instruct:
    {vocab_size: 152064, hidden_size: 3584, intermediate_size: 18944, num_hidden_layers: 28,
     num_attention_heads: 28, num_key_value_heads: 4}
