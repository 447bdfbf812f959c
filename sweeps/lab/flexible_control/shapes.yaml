# The schedules in a setting where the thresholds bind in both phases: the last of shapes_tuning.yaml.
# The eight seeds were fixed beforehand.
base: ../chatty.yaml
set: {steps: 50, data.eval: [], optim: {epochs: 8, lr: 2.5e-4, grad_clip: 0.03}}
runs:
  shape:
    grid: {method.name: [grpo, id, did, od]}
seeds: [0, 1, 2, 3, 4, 5, 6, 7]
analysis: false
