# Tables 1 to 3 of arXiv 2511.15248, and the baselines of figure 6. Prepare the data first: docs/paper_scale.md.
base: base/entropic.yaml
runs:
  on_policy:  # Table 1
    # EntroPIC's defaults are the paper's. The baselines' constants are ours, from their own sources.
    grid: {method.name: [grpo, nsr, aec, entropic, clip_cov, dmmpt]}
  kl_cov: {method.name: kl_cov, optim.updates: 4}  # ours: with one update its penalty has no gradient
  off_policy_grpo: {optim.updates: 4}  # Table 2
  off_policy_p: {optim.updates: 4, method.name: entropic, method.ki: 0}
  off_policy_pi: {optim.updates: 4, method.name: entropic, method.integrate: update}  # as the authors' code
  hot_grpo: {rollout.temperature: 1.0}  # Table 3
  hot_entropic: {rollout.temperature: 1.0, method.name: entropic, method.target: 0.3}
seeds: [0]  # ours
eval:  # ours: of the last step, where Table 1 has each method's best checkpoint
  - data: [math500, amc, aime24, aime25, olympiadbench, omni_math]
    protocol: entropic
    vllm.memory_fraction: 0.85
slurm: {nodes: 8, gpus_per_node: 8, timeout_min: 1440}  # the paper's 64 GPUs; one node has the memory

shapes:
  Qwen/Qwen3-8B-Base:
    {vocab_size: 151936, hidden_size: 4096, intermediate_size: 12288, num_hidden_layers: 36,
     num_attention_heads: 32, num_key_value_heads: 8, head_dim: 128}
