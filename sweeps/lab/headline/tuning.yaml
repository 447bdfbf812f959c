# Four tries for every contender: three learning rates around the best of a pilot on these seeds, and a decay over the whole run.
base: ../paths.yaml
set: {data.eval: [paths_dev], own_warm_start: false}
runs:
  tune_half_grpo: {grid: {optim.lr: [2.5e-4, 3.5e-4, 5e-4]}}
  tune_half: {grid: {method.name: [track, entropic, pkpo], optim.lr: [1e-3, 1.4e-3, 2e-3]}}
  tune_half_maxrl: {method.name: maxrl, grid: {optim.lr: [7e-4, 1e-3, 1.4e-3]}}
  tune_whole_grpo: {optim: {lr: 5e-4, decay: 1}}
  tune_whole: {optim: {lr: 2e-3, decay: 1}, grid: {method.name: [track, entropic, pkpo]}}
  tune_whole_maxrl: {method.name: maxrl, optim: {lr: 1.4e-3, decay: 1}}
  # Its best rate was at the edge.
  tune_lower_pkpo: {method.name: pkpo, optim.lr: 7e-4}
seeds: [100, 101]
analysis: false
