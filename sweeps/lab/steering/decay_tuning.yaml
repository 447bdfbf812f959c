# A second round of six tries each, with a learning rate that decays. At a constant rate, every contender levels off at the
# same training reward, and a run's score moves by several points between evaluations.
base: ../countdown.yaml
set: {steps: 600, data.eval: [countdown_dev], optim.decay: 0.5}
runs:
  tune_decay_grpo:
    grid: {optim.lr: [3.5e-4, 5e-4, 1e-3], optim.decay: [0.5, 1]}
  tune_decay_steer_high:
    method: {name: steer, relative: true, ceiling: 5, target: [[0, 1], [0.1, 0.4], [0.5, 0.3], [0.8, 0.08], [1, 0.06]]}
    grid: &rates {optim.lr: [5e-4, 1e-3, 2e-3]}
  tune_decay_steer_low:
    method: {name: steer, relative: true, ceiling: 5, target: [[0, 1], [0.1, 0.3], [0.5, 0.18], [0.8, 0.06], [1, 0.05]]}
    grid: *rates
seeds: [100]
analysis: false
