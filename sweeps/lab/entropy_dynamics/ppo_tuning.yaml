# Three tries a method. The filters take the learning rate that suited PPO alone; the critic's stays at the preset's.
base: ../countdown.yaml
set: {method.name: ppo, steps: 150, rollout.prompts: 16, optim.lr: 2.5e-4, eval.every: 150, data.eval: [countdown_dev]}
runs:
  try_ppo:
    grid: {optim.lr: [2.5e-4, 5e-4, 1e-3]}
  try_clip_b:
    method.filters: [clip_b]
    grid: {method_defaults.clip_b.mu: [2, 2.5, 3]}
  try_clip_v:
    method.filters: [clip_v]
    grid: {method_defaults.clip_v.mu: [3, 4.5, 6]}
seeds: [100]
analysis: false
