# The ablations of arXiv 2602.09782, on Qwen2.5-Math-7B. GRPO, ID and DID are in flexible_control.yaml.
base: base/flexible_control.yaml
runs:
  region:  # figure 2
    method.name: region_clip  # ours: the paper does not spell out the mask
    steps: 200  # ours
    grid: {method.region: [e1, e2, e3, e4]}
  alone:  # figure 6
    grid: {method.name: [dynamic_upper, dynamic_lower]}
  prose:  # phase II as the paper's text has it, for Table 1 beside the formula's
    method.phase_two: prose
    grid: {method.name: [id, did]}
    eval:
      - data: [aime24, aime25, amc, math500, gsm8k, olympiadbench]
        protocol: flexible_control
        label: flexible_control
        max_new_tokens: 3072  # ours, as in training
        vllm.memory_fraction: 0.85
  phases:  # figure 9
    method.name: id  # ours: the schedule that we take the figure to show
    steps: 200
    grid: {method.phase_ratio: [0.3, 0.4, 0.5, 0.6]}
seeds: [0]  # ours
slurm: {gpus_per_node: 8, timeout_min: 1440}

shapes:
  Qwen/Qwen2.5-Math-7B:
    {vocab_size: 152064, hidden_size: 3584, intermediate_size: 18944, num_hidden_layers: 28,
     num_attention_heads: 28, num_key_value_heads: 4}
