# What a user could look at before choosing a method: 100 steps of an untuned GRPO.
base: ../paths.yaml
set: {steps: 100, optim: {lr: 1e-3, decay: 0}, data.eval: [paths_dev]}
runs:
  preview_taught32: {base: tasks/taught32.yaml}
  preview_skewed32: {base: tasks/skewed32.yaml}
  preview_dim32: {base: tasks/dim32.yaml}
  preview_blind32: {base: tasks/blind32.yaml}
  preview_plain40:
  preview_long96: {base: tasks/long96.yaml}
  preview_countdown: {base: tasks/countdown.yaml, data.eval: [countdown_dev]}
seeds: [100, 101]
analysis: false
