# Each contender's best of decay_tuning.yaml.
base: ../countdown.yaml
set: {steps: 600, optim.decay: 0.5}
runs:
  decay_steer:
    method: {name: steer, relative: true, ceiling: 5, target: [[0, 1], [0.1, 0.3], [0.5, 0.18], [0.8, 0.06], [1, 0.05]]}
    optim.lr: 2e-3
  decay_grpo: {optim.lr: 3.5e-4}
seeds: [0, 1, 2, 3, 4]
analysis: false
