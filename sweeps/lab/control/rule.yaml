# The rule's constants, tried on MaxRL's advantages at MaxRL's tuned rates, on the tasks that are hardest and easiest to explore.
base: ../paths.yaml
set: {steps: 400, method: {name: track, advantage: maxrl}}
runs:
  rule_dim32_a: {paths: {nodes: 32, skew: 3, guided: 0.1}, data.eval: [paths_dev], optim.lr: 7e-4, method: {errors: responses, floor_power: 0.5, cooling: 0.3, cool_to: 0.15, cool_holds: true}}
  rule_countdown_a: {model: "lab:countdown", reward: countdown, data: {train: countdown, eval: [countdown_dev]}, optim.lr: 1.4e-3, method: {errors: responses, floor_power: 0.5, cooling: 0.3, cool_to: 0.15, cool_holds: true}}
  rule_dim32_b: {paths: {nodes: 32, skew: 3, guided: 0.1}, data.eval: [paths_dev], optim.lr: 7e-4, method: {errors: groups, floor_power: 0.5, cooling: 0.3, cool_to: 0.08, cool_holds: false}}
  rule_countdown_b: {model: "lab:countdown", reward: countdown, data: {train: countdown, eval: [countdown_dev]}, optim.lr: 1.4e-3, method: {errors: groups, floor_power: 0.5, cooling: 0.3, cool_to: 0.08, cool_holds: false}}
  rule_dim32_c: {paths: {nodes: 32, skew: 3, guided: 0.1}, data.eval: [paths_dev], optim.lr: 7e-4, method: {errors: groups, floor_power: 0.5, cooling: 0.5, cool_to: 0.1, cool_holds: true}}
  rule_countdown_c: {model: "lab:countdown", reward: countdown, data: {train: countdown, eval: [countdown_dev]}, optim.lr: 1.4e-3, method: {errors: groups, floor_power: 0.5, cooling: 0.5, cool_to: 0.1, cool_holds: true}}
  rule_dim32_d: {paths: {nodes: 32, skew: 3, guided: 0.1}, data.eval: [paths_dev], optim.lr: 7e-4, method: {errors: responses, floor_power: 0.5, brake: 0.75, cooling: 0.4, cool_to: 0.1, cool_holds: false}}
  rule_countdown_d: {model: "lab:countdown", reward: countdown, data: {train: countdown, eval: [countdown_dev]}, optim.lr: 1.4e-3, method: {errors: responses, floor_power: 0.5, brake: 0.75, cooling: 0.4, cool_to: 0.1, cool_holds: false}}
  rule_dim32_e: {paths: {nodes: 32, skew: 3, guided: 0.1}, data.eval: [paths_dev], optim.lr: 7e-4, method: {errors: responses, floor_power: 0.5, brake: 0.9, cooling: 0.4, cool_to: 0.1, cool_holds: false}}
  rule_countdown_e: {model: "lab:countdown", reward: countdown, data: {train: countdown, eval: [countdown_dev]}, optim.lr: 1.4e-3, method: {errors: responses, floor_power: 0.5, brake: 0.9, cooling: 0.4, cool_to: 0.1, cool_holds: false}}
  rule_dim32_f: {paths: {nodes: 32, skew: 3, guided: 0.1}, data.eval: [paths_dev], optim.lr: 7e-4, method: {errors: responses, floor_power: 0.5, brake: 1, cooling: 0.3, cool_to: 0.15, cool_holds: false}}
  rule_countdown_f: {model: "lab:countdown", reward: countdown, data: {train: countdown, eval: [countdown_dev]}, optim.lr: 1.4e-3, method: {errors: responses, floor_power: 0.5, brake: 1, cooling: 0.3, cool_to: 0.15, cool_holds: false}}
seeds: [100, 101]
analysis: false
