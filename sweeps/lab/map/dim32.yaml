# Each contender's best of dim32_tuning.yaml.
base: tasks/dim32.yaml
runs:
  dim32_grpo: {optim.lr: 7e-4}
  dim32_entropic: {method.name: entropic, optim.lr: 7e-4}
  dim32_track: {method.name: track, optim.lr: 7e-4}
  dim32_maxrl: {method.name: maxrl, optim.lr: 7e-4}
seeds: [0, 1, 2, 3, 4]
analysis: false
