# Added after the reported runs, and part of no mean: three arms that collapsed, at the rate that track on MaxRL chose.
base: tasks/refrain.yaml
set: {optim.lr: 7e-4}
runs:
  refrain_grpo_lower: {method: {name: grpo}}
  refrain_track_lower: {method: {name: track}}
  refrain_maxrl_lower: {method: {name: maxrl}}
seeds: [0, 1, 2, 3, 4]
analysis: false
