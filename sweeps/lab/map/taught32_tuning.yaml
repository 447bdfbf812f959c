# Every contender tries 7e-4 and 1.4e-3, then halves or doubles for as long as its best rate is at the edge.
base: tasks/taught32.yaml
set: {data.eval: [paths_dev]}
runs:
  tune_taught32_grpo: {grid: {optim.lr: [3.5e-4, 7e-4, 1.4e-3]}}
  tune_taught32_entropic: {method.name: entropic, grid: {optim.lr: [3.5e-4, 7e-4, 1.4e-3]}}
  tune_taught32_track: {method.name: track, grid: {optim.lr: [7e-4, 1.4e-3, 2.8e-3, 5.6e-3]}}
  tune_taught32_maxrl: {method.name: maxrl, grid: {optim.lr: [7e-4, 1.4e-3, 2.8e-3]}}
seeds: [100, 101]
analysis: false
