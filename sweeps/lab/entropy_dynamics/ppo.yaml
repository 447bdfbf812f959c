# Table 2 on the lab, with the best of ppo_tuning.yaml.
base: ../countdown.yaml
set: {method.name: ppo, steps: 150, rollout.prompts: 16, optim.lr: 2.5e-4, eval.every: 150, data.eval: [countdown_test]}
runs:
  ppo:
  ppo_clip_b: {method.filters: [clip_b], method_defaults.clip_b.mu: 2.5}
  ppo_clip_v: {method.filters: [clip_v], method_defaults.clip_v.mu: 3}
seeds: [0, 1, 2, 3, 4]
analysis: false
