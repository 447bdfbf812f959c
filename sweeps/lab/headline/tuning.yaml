# The same tries for every contender: three learning rates, and a decay over the whole run.
base: ../paths.yaml
set: {data.eval: [paths_dev]}
runs:
  tune_half: {grid: {optim.lr: [5e-4, 7e-4, 1e-3]}}
  tune_whole: {optim: {lr: 1e-3, decay: 1}}
grid:
  method.name: [grpo, entropic, track, maxrl, pkpo]
seeds: [100, 101]
analysis: false
