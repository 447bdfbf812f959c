# Each method's best of new_tuning.yaml.
runs:
  order_grpo: {base: tasks/order.yaml, method: {name: grpo}, optim.lr: 3.5e-4}
  order_maxrl: {base: tasks/order.yaml, method: {name: maxrl}, optim.lr: 3.5e-4}
  order_track: {base: tasks/order.yaml, method: {name: track}, optim.lr: 3.5e-4}
  order_track_maxrl: {base: tasks/order.yaml, method: {name: track, advantage: maxrl}, optim.lr: 7e-4}
  glossary_grpo: {base: tasks/glossary.yaml, method: {name: grpo}, optim.lr: 1.4e-3}
  glossary_maxrl: {base: tasks/glossary.yaml, method: {name: maxrl}, optim.lr: 1.4e-3}
  glossary_track: {base: tasks/glossary.yaml, method: {name: track}, optim.lr: 7e-4}
  glossary_track_maxrl: {base: tasks/glossary.yaml, method: {name: track, advantage: maxrl}, optim.lr: 1.4e-3}
  refrain_grpo: {base: tasks/refrain.yaml, method: {name: grpo}, optim.lr: 1.4e-3}
  refrain_maxrl: {base: tasks/refrain.yaml, method: {name: maxrl}, optim.lr: 7e-4}
  refrain_track: {base: tasks/refrain.yaml, method: {name: track}, optim.lr: 1.4e-3}
  refrain_track_maxrl: {base: tasks/refrain.yaml, method: {name: track, advantage: maxrl}, optim.lr: 1.4e-3}
seeds: [0, 1, 2, 3, 4]
analysis: false
