# PKPO and the two recent rivals, on Paths and Countdown. Each search halves or doubles while its best rate is at the edge.
runs:
  tune_dim32_repo_r: {base: tasks/dim32.yaml, method: {name: repo_r}, data.eval: [paths_dev], grid: {optim.lr: [7e-4, 1.4e-3, 2.8e-3]}}
  tune_dim32_entrocraft: {base: tasks/dim32.yaml, method: {name: entrocraft}, data.eval: [paths_dev], grid: {optim.lr: [1.75e-4, 3.5e-4, 7e-4, 1.4e-3]}}
seeds: [100, 101]
analysis: false
