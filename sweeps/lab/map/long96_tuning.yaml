# The first two rates of every contender. long96_tuning_edge.yaml has the third.
base: tasks/long96.yaml
set: {data.eval: [paths_dev]}
runs:
  tune_long96_grpo: {grid: {optim.lr: [7e-4, 1.4e-3]}}
  tune_long96_entropic: {method.name: entropic, grid: {optim.lr: [7e-4, 1.4e-3]}}
  tune_long96_track: {method.name: track, grid: {optim.lr: [7e-4, 1.4e-3]}}
  tune_long96_maxrl: {method.name: maxrl, grid: {optim.lr: [7e-4, 1.4e-3]}}
seeds: [100, 101]
analysis: false
