# The best curve of higher_tuning.yaml, on the task that chose it and on one that did not.
set:
  method: {name: track, actuator: bonus, relative: true, target: [[0, 2], [0.3, 1.2], [0.7, 0.8], [0.9, 0.3], [1, 0.16]]}
  optim.lr: 7e-4
runs:
  higher_dim32: {base: tasks/dim32.yaml}
  higher_blind32: {base: tasks/blind32.yaml}
seeds: [0, 1, 2, 3, 4]
analysis: false
