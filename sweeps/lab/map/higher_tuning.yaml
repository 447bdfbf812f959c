# On dim32, track's default curve lies below GRPO's own entropy. These are multiples of that curve.
base: tasks/dim32.yaml
set: {data.eval: [paths_dev], method: {name: track, actuator: bonus, relative: true}, optim.lr: 7e-4}
runs:
  higher_tune_2: {method.target: [[0, 2], [0.3, 1.2], [0.7, 0.8], [0.9, 0.3], [1, 0.16]]}
  higher_tune_3: {method.target: [[0, 3], [0.3, 1.8], [0.7, 1.2], [0.9, 0.45], [1, 0.24]]}
seeds: [100, 101]
analysis: false
