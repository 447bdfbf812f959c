base: ../paths.yaml
set: {data.eval: [paths_dev]}
runs:
  tune_grpo: {grid: &rates {optim.lr: [1e-3, 2e-3]}}
  tune_entropic: {method.name: entropic, grid: *rates}
  tune_maxrl: {method.name: maxrl, grid: *rates}
seeds: [100, 101]
analysis: false
