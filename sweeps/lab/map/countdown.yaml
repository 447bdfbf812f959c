# Each contender's best of countdown_tuning.yaml.
base: tasks/countdown.yaml
runs:
  countdown_grpo: {optim.lr: 7e-4}
  countdown_entropic: {method.name: entropic, optim.lr: 1.4e-3}
  countdown_track: {method.name: track, optim.lr: 7e-4}
  countdown_maxrl: {method.name: maxrl, optim.lr: 1.4e-3}
seeds: [0, 1, 2, 3, 4]
analysis: false
