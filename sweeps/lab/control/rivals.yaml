# Each method's best of rivals_tuning.yaml.
runs:
  taught32_pkpo: {base: tasks/taught32.yaml, method: {name: pkpo}, optim.lr: 1.4e-3}
  skewed32_pkpo: {base: tasks/skewed32.yaml, method: {name: pkpo}, optim.lr: 1.4e-3}
  dim32_repo_r: {base: tasks/dim32.yaml, method: {name: repo_r}, optim.lr: 1.4e-3}
  dim32_entrocraft: {base: tasks/dim32.yaml, method: {name: entrocraft}, optim.lr: 3.5e-4}
  blind32_pkpo: {base: tasks/blind32.yaml, method: {name: pkpo}, optim.lr: 1.4e-3}
  countdown_pkpo: {base: tasks/countdown.yaml, method: {name: pkpo}, optim.lr: 1.4e-3}
seeds: [0, 1, 2, 3, 4]
analysis: false
