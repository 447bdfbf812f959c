# Seven variants of the rule, on MaxRL's advantages at MaxRL's tuned rates. Variant g is the default.
runs:
  rule_dim32_a: {base: tasks/dim32.yaml, data.eval: [paths_dev], optim.lr: 7e-4, method: {name: track, advantage: maxrl, brake: null, cooling: 0.3, cool_to: 0.15, cool_holds: true, cool_power: null}}
  rule_countdown_a: {base: tasks/countdown.yaml, data.eval: [countdown_dev], optim.lr: 1.4e-3, method: {name: track, advantage: maxrl, brake: null, cooling: 0.3, cool_to: 0.15, cool_holds: true, cool_power: null}}
  rule_dim32_b: {base: tasks/dim32.yaml, data.eval: [paths_dev], optim.lr: 7e-4, method: {name: track, advantage: maxrl, brake: null, errors: groups, cooling: 0.3, cool_to: 0.08, cool_power: null}}
  rule_countdown_b: {base: tasks/countdown.yaml, data.eval: [countdown_dev], optim.lr: 1.4e-3, method: {name: track, advantage: maxrl, brake: null, errors: groups, cooling: 0.3, cool_to: 0.08, cool_power: null}}
  rule_dim32_c: {base: tasks/dim32.yaml, data.eval: [paths_dev], optim.lr: 7e-4, method: {name: track, advantage: maxrl, brake: null, errors: groups, cooling: 0.5, cool_holds: true, cool_power: null}}
  rule_countdown_c: {base: tasks/countdown.yaml, data.eval: [countdown_dev], optim.lr: 1.4e-3, method: {name: track, advantage: maxrl, brake: null, errors: groups, cooling: 0.5, cool_holds: true, cool_power: null}}
  rule_dim32_d: {base: tasks/dim32.yaml, data.eval: [paths_dev], optim.lr: 7e-4, method: {name: track, advantage: maxrl, brake: 0.75, cool_power: null}}
  rule_countdown_d: {base: tasks/countdown.yaml, data.eval: [countdown_dev], optim.lr: 1.4e-3, method: {name: track, advantage: maxrl, brake: 0.75, cool_power: null}}
  rule_dim32_e: {base: tasks/dim32.yaml, data.eval: [paths_dev], optim.lr: 7e-4, method: {name: track, advantage: maxrl, brake: 0.9, cool_power: null}}
  rule_countdown_e: {base: tasks/countdown.yaml, data.eval: [countdown_dev], optim.lr: 1.4e-3, method: {name: track, advantage: maxrl, brake: 0.9, cool_power: null}}
  rule_order_e: {base: tasks/order.yaml, data.eval: [order_dev], optim.lr: 3.5e-4, method: {name: track, advantage: maxrl, brake: 0.9, cool_power: null}}
  rule_dim32_f: {base: tasks/dim32.yaml, data.eval: [paths_dev], optim.lr: 7e-4, method: {name: track, advantage: maxrl, brake: 1, cooling: 0.3, cool_to: 0.15, cool_power: null}}
  rule_countdown_f: {base: tasks/countdown.yaml, data.eval: [countdown_dev], optim.lr: 1.4e-3, method: {name: track, advantage: maxrl, brake: 1, cooling: 0.3, cool_to: 0.15, cool_power: null}}
  rule_dim32_g: {base: tasks/dim32.yaml, data.eval: [paths_dev], optim.lr: 7e-4, method: {name: track, advantage: maxrl, cool_power: 2}}
  rule_countdown_g: {base: tasks/countdown.yaml, data.eval: [countdown_dev], optim.lr: 1.4e-3, method: {name: track, advantage: maxrl, cool_power: 2}}
  rule_order_g: {base: tasks/order.yaml, data.eval: [order_dev], optim.lr: 3.5e-4, method: {name: track, advantage: maxrl, cool_power: 2}}
seeds: [100, 101]
analysis: false
