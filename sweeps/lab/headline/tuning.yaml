# Five tries for every contender: three learning rates, a decay over the whole run, and a rate past its best edge.
base: ../paths.yaml
set: {data.eval: [paths_dev]}
runs:
  tune_half: {grid: {method.name: &all [grpo, entropic, track, maxrl, pkpo], optim.lr: [5e-4, 7e-4, 1e-3]}}
  tune_whole: {optim: {lr: 1e-3, decay: 1}, grid: {method.name: *all}}
  tune_lower_grpo: {optim.lr: 3.5e-4}
  tune_higher: {optim.lr: 1.4e-3, grid: {method.name: [entropic, track, maxrl, pkpo]}}
seeds: [100, 101]
analysis: false
