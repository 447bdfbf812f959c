# Each contender's best of blind32_tuning.yaml.
base: tasks/blind32.yaml
runs:
  blind32_grpo: {optim.lr: 7e-4}
  blind32_entropic: {method.name: entropic, optim.lr: 1.4e-3}
  blind32_track: {method.name: track, optim.lr: 7e-4}
  blind32_maxrl: {method.name: maxrl, optim.lr: 1.4e-3}
seeds: [0, 1, 2, 3, 4]
analysis: false
