# Each contender's best of tuning.yaml.
base: ../countdown.yaml
set: {steps: 600}
runs:
  long_grpo: {optim.lr: 3.5e-4}
  long_steer:
    method: {name: steer, relative: true, ceiling: 5, target: [[0, 1], [0.1, 0.4], [0.5, 0.3], [1, 0.1]]}
  long_grpo_same_rate:
  long_entropy_dynamics: {method: {name: clip_v, mu: 4.5}}
  long_flexible_control: {method.name: od, optim: {lr: 1.25e-4, updates: 4}}
  long_entropic: {method: {name: entropic, target: 0.15, start: 200}}
seeds: [0, 1, 2, 3, 4]
analysis: false
