# Each contender's best of taught32_tuning.yaml.
base: tasks/taught32.yaml
runs:
  taught32_grpo: {optim.lr: 7e-4}
  taught32_entropic: {method.name: entropic, optim.lr: 7e-4}
  taught32_track: {method.name: track, optim.lr: 2.8e-3}
  taught32_maxrl: {method.name: maxrl, optim.lr: 1.4e-3}
seeds: [0, 1, 2, 3, 4]
analysis: false
