# Each contender's best of long96_tuning.yaml and long96_tuning_edge.yaml.
base: tasks/long96.yaml
runs:
  long96_grpo: {optim.lr: 1.4e-3}
  long96_entropic: {method.name: entropic, optim.lr: 1.4e-3}
  long96_track: {method.name: track, optim.lr: 1.4e-3}
  long96_maxrl: {method.name: maxrl, optim.lr: 1.4e-3}
seeds: [0, 1, 2, 3, 4]
analysis: false
