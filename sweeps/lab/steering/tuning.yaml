# Six tries for each contender: GRPO, each paper, and steer.
base: ../countdown.yaml
set: {steps: 600, data.eval: [countdown_dev]}
runs:
  tune_long_grpo:
    grid: {optim.lr: [1.25e-4, 2.5e-4, 3.5e-4, 5e-4]}
  tune_long_grpo_4:
    optim.updates: 4
    grid: {optim.lr: [6e-5, 1.25e-4]}

  tune_long_clip_b:
    method.name: clip_b
    grid: {method.mu: [2, 2.5], optim.lr: [2.5e-4, 5e-4]}
  tune_long_clip_v:
    method: {name: clip_v, mu: 3}
    grid: {optim.lr: [2.5e-4, 5e-4]}

  tune_long_schedule:
    optim.updates: 4
    grid: {method.name: [id, did, od], optim.lr: [1.25e-4, 2.5e-4]}

  tune_long_entropic:
    method.name: entropic
    grid: {method.target: [0.07, 0.12, 0.2], optim.lr: [2.5e-4, 5e-4]}

  tune_long_steer_hold:
    method: {name: steer, relative: true, target: [[0, 1], [0.1, 0.5], [0.45, 0.5], [0.75, 0.12], [1, 0.04]]}
    grid: {optim.lr: [5e-4]}
  tune_long_steer_late:
    method: {name: steer, relative: true, target: [[0, 1], [0.1, 0.4], [0.6, 0.4], [0.85, 0.12], [1, 0.04]]}
    grid: {optim.lr: [1e-3]}
  tune_long_steer_open:
    method: {name: steer, relative: true, ceiling: 5, target: &gentle [[0, 1], [0.1, 0.4], [0.5, 0.3], [1, 0.1]]}
    grid: {optim.lr: [2.5e-4, 5e-4]}
  tune_long_steer_discriminator:
    method: {name: steer, relative: true, actuator: discriminator, target: *gentle}
    grid: {optim.lr: [5e-4]}
  tune_long_steer_floor:
    method: {name: steer, relative: true, target: [[0, 1], [0.1, 0.55], [0.4, 0.55], [0.7, 0.14], [1, 0.09]]}
    grid: {optim.lr: [4e-4]}
seeds: [100]
analysis: false
