# Each contender's best of skewed32_tuning.yaml.
base: tasks/skewed32.yaml
runs:
  skewed32_grpo: {optim.lr: 1.4e-3}
  skewed32_entropic: {method.name: entropic, optim.lr: 7e-4}
  skewed32_track: {method.name: track, optim.lr: 1.4e-3}
  skewed32_maxrl: {method.name: maxrl, optim.lr: 7e-4}
seeds: [0, 1, 2, 3, 4]
analysis: false
