# The rivals' rates on the fourth of their tasks.
runs:
  tune_dim32_repo_r: {base: ../tasks/dim32.yaml, method: {name: repo_r}, data.eval: [paths_dev], grid: {optim.lr: [3.5e-4, 7e-4, 1.4e-3]}}
  tune_dim32_entrocraft: {base: ../tasks/dim32.yaml, method: {name: entrocraft}, data.eval: [paths_dev], grid: {optim.lr: [3.5e-4, 7e-4, 1.4e-3]}}
seeds: [100]
analysis: false
