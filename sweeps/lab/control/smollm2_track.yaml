# At the rate that smollm2_tuning.yaml chose for GRPO.
base: tasks/smollm2.yaml
set: {optim.lr: 5e-6}
runs:
  smollm2_track: {method: {name: track}}
seeds: [0, 1, 2, 3, 4]
analysis: false
