# Track at the rate that was tuned for its advantage alone, where its own search chose another.
runs:
  taught32_both_grpo: {base: tasks/taught32.yaml, method: {name: track}, optim.lr: 7e-4}
  taught32_both_maxrl: {base: tasks/taught32.yaml, method: {name: track, advantage: maxrl}, optim.lr: 1.4e-3}
  skewed32_both_grpo: {base: tasks/skewed32.yaml, method: {name: track}, optim.lr: 1.4e-3}
  skewed32_both_maxrl: {base: tasks/skewed32.yaml, method: {name: track, advantage: maxrl}, optim.lr: 7e-4}
  dim32_both_maxrl: {base: tasks/dim32.yaml, method: {name: track, advantage: maxrl}, optim.lr: 7e-4}
  blind32_both_maxrl: {base: tasks/blind32.yaml, method: {name: track, advantage: maxrl}, optim.lr: 1.4e-3}
  plain40_both_grpo: {base: tasks/plain40.yaml, method: {name: track}, optim.lr: 3.5e-4}
  countdown_both_grpo: {base: tasks/countdown.yaml, method: {name: track}, optim.lr: 7e-4}
  countdown_both_maxrl: {base: tasks/countdown.yaml, method: {name: track, advantage: maxrl}, optim.lr: 1.4e-3}
  order_both_grpo: {base: tasks/order.yaml, method: {name: track}, optim.lr: 7e-4}
  order_both_maxrl: {base: tasks/order.yaml, method: {name: track, advantage: maxrl}, optim.lr: 3.5e-4}
  refrain_both_maxrl: {base: tasks/refrain.yaml, method: {name: track, advantage: maxrl}, optim.lr: 1.4e-3}
seeds: [0, 1, 2, 3, 4]
analysis: false
