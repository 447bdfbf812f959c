# At 300 steps steer did no better than GRPO, which is why the comparison has 600.
base: ../countdown.yaml
set: {data.eval: [countdown_dev]}
runs:
  tune_grpo:
    grid: {optim.lr: [5e-4, 1e-3, 2e-3]}
  tune_grpo_4:
    optim.updates: 4
    grid: {optim.lr: [5e-4]}
  tune_steer_hold:
    method: {name: steer, relative: true, target: [[0, 1], [0.1, 0.5], [0.5, 0.5], [1, 0.06]]}
    grid: {optim.lr: [1e-3, 2e-3]}
seeds: [100]
analysis: false
