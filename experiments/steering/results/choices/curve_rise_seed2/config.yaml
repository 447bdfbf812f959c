model: lab:countdown
out: curve_rise_seed2
seed: 2
steps: 600
reward: countdown
init_from: null
method:
  name: steer
  aggregation: token_mean
  divide_by_std: true
  clip_low: 0.2
  clip_high: 0.2
  dual_clip: 3.0
  target:
  - [0.0, 1.0]
  - [0.25, 1.2]
  - [0.7, 0.25]
  - [1.0, 0.1]
  relative: true
  start: 1
  actuator: bonus
  ceiling: 5.0
  tau: 0.5
  filters: []
data:
  train: countdown
  eval: [countdown_test]
  prompt_column: null
  answer_column: null
  max_prompt_tokens: 1024
  instruction: null
  system: null
  chat: true
rollout: {prompts: 32, samples: 8, max_new_tokens: 8, temperature: 1.0, top_p: 1.0, top_k: 0, backend: torch, memory_gb: null,
  dynamic_rounds: 1, mask_truncated: false}
optim:
  lr: 0.0005
  updates: 1
  epochs: 1
  warmup: 0
  betas: [0.9, 0.999]
  weight_decay: 0.0
  grad_clip: 1.0
  kl: 0.0
  micro_batch_tokens: 8192
eval: {every: 100, samples: 16, temperature: null, top_p: 1.0, top_k: 0, max_new_tokens: null, limit: null}
grader: {workers: 2, timeout: 5.0, memory_mb: 2048}
compute: {device: cpu, precision: auto, activation_checkpointing: null, compile: null, share_prefixes: true, threads: 1}
vllm:
  tensor_parallel: 1
  memory_fraction: 0.5
  sleep: true
  max_gap: null
  importance_cap: null
  engine: {}
ledger: {every: 0}
checkpoint: {every: 0, keep: 2}
log: {samples_every: 0, samples: 16}
wandb: {project: null, entity: null, group: lab_sweeps}
