# PKPO and the two recent rivals, on Paths and Countdown. Each search halves or doubles while its best rate is at the edge.
runs:
  tune_taught32_pkpo: {base: tasks/taught32.yaml, method: {name: pkpo}, data.eval: [paths_dev], grid: {optim.lr: [7e-4, 1.4e-3, 2.8e-3]}}
  tune_skewed32_pkpo: {base: tasks/skewed32.yaml, method: {name: pkpo}, data.eval: [paths_dev], grid: {optim.lr: [7e-4, 1.4e-3, 2.8e-3]}}
  tune_dim32_repo_r: {base: tasks/dim32.yaml, method: {name: repo_r}, data.eval: [paths_dev], grid: {optim.lr: [7e-4, 1.4e-3, 2.8e-3]}}
  tune_dim32_entrocraft: {base: tasks/dim32.yaml, method: {name: entrocraft}, data.eval: [paths_dev], grid: {optim.lr: [1.75e-4, 3.5e-4, 7e-4, 1.4e-3]}}
  tune_blind32_pkpo: {base: tasks/blind32.yaml, method: {name: pkpo}, data.eval: [paths_dev], grid: {optim.lr: [7e-4, 1.4e-3, 2.8e-3]}}
  tune_countdown_pkpo: {base: tasks/countdown.yaml, method: {name: pkpo}, data.eval: [countdown_dev], grid: {optim.lr: [7e-4, 1.4e-3, 2.8e-3]}}
seeds: [100, 101]
analysis: false
