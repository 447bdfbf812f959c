# A 1.5B model on one 24 GB card: rft sweep sweeps/example_lora.yaml --dry-run
set:
  model: Qwen/Qwen2.5-1.5B-Instruct
  steps: 200
  data: {train: gsm8k_train, eval: [gsm8k]}
  lora: {rank: 16}
  rollout: {prompts: 32, samples: 8, max_new_tokens: 1024}
  optim: {lr: 1e-5}  # not tuned: ten times the default, since the adapters start from nothing
  eval: {every: 50, samples: 4, limit: 256}
runs:
  grpo:
  track:
    method.name: track
seeds: [0]
slurm: {gpus: 1, timeout_min: 1440}

shapes:
  Qwen/Qwen2.5-1.5B-Instruct: {parameters: 1.54e9}
