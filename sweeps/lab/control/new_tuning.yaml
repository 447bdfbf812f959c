# Every method on the three new tasks. Each search halves or doubles while its best rate is at the edge.
runs:
  tune_order_grpo: {base: tasks/order.yaml, method: {name: grpo}, data.eval: [order_dev], grid: {optim.lr: [3.5e-4, 7e-4, 1.4e-3]}}
  tune_order_maxrl: {base: tasks/order.yaml, method: {name: maxrl}, data.eval: [order_dev], grid: {optim.lr: [1.75e-4, 3.5e-4, 7e-4, 1.4e-3]}}
  tune_order_track: {base: tasks/order.yaml, method: {name: track}, data.eval: [order_dev], grid: {optim.lr: [8.75e-5, 1.75e-4, 3.5e-4, 7e-4, 1.4e-3]}}
  tune_order_track_maxrl: {base: tasks/order.yaml, method: {name: track, advantage: maxrl}, data.eval: [order_dev], grid: {optim.lr: [3.5e-4, 7e-4, 1.4e-3]}}
  tune_order_pkpo: {base: tasks/order.yaml, method: {name: pkpo}, data.eval: [order_dev], grid: {optim.lr: [1.75e-4, 3.5e-4, 7e-4, 1.4e-3]}}
  tune_order_entropic: {base: tasks/order.yaml, method: {name: entropic}, data.eval: [order_dev], grid: {optim.lr: [3.5e-4, 7e-4, 1.4e-3]}}
  tune_order_repo_r: {base: tasks/order.yaml, method: {name: repo_r}, data.eval: [order_dev], grid: {optim.lr: [3.5e-4, 7e-4, 1.4e-3, 2.8e-3]}}
  tune_order_entrocraft: {base: tasks/order.yaml, method: {name: entrocraft}, data.eval: [order_dev], grid: {optim.lr: [3.5e-4, 7e-4, 1.4e-3]}}
  tune_glossary_grpo: {base: tasks/glossary.yaml, method: {name: grpo}, data.eval: [glossary_dev], grid: {optim.lr: [3.5e-4, 7e-4, 1.4e-3]}}
  tune_glossary_maxrl: {base: tasks/glossary.yaml, method: {name: maxrl}, data.eval: [glossary_dev], grid: {optim.lr: [3.5e-4, 7e-4, 1.4e-3, 2.8e-3]}}
  tune_glossary_track: {base: tasks/glossary.yaml, method: {name: track}, data.eval: [glossary_dev], grid: {optim.lr: [3.5e-4, 7e-4, 1.4e-3]}}
  tune_glossary_track_maxrl: {base: tasks/glossary.yaml, method: {name: track, advantage: maxrl}, data.eval: [glossary_dev], grid: {optim.lr: [3.5e-4, 7e-4, 1.4e-3, 2.8e-3]}}
  tune_glossary_pkpo: {base: tasks/glossary.yaml, method: {name: pkpo}, data.eval: [glossary_dev], grid: {optim.lr: [3.5e-4, 7e-4, 1.4e-3, 2.8e-3]}}
  tune_glossary_entropic: {base: tasks/glossary.yaml, method: {name: entropic}, data.eval: [glossary_dev], grid: {optim.lr: [3.5e-4, 7e-4, 1.4e-3, 2.8e-3]}}
  tune_glossary_repo_r: {base: tasks/glossary.yaml, method: {name: repo_r}, data.eval: [glossary_dev], grid: {optim.lr: [3.5e-4, 7e-4, 1.4e-3, 2.8e-3]}}
  tune_glossary_entrocraft: {base: tasks/glossary.yaml, method: {name: entrocraft}, data.eval: [glossary_dev], grid: {optim.lr: [3.5e-4, 7e-4, 1.4e-3]}}
  tune_refrain_grpo: {base: tasks/refrain.yaml, method: {name: grpo}, data.eval: [refrain_dev], grid: {optim.lr: [3.5e-4, 7e-4, 1.4e-3, 2.8e-3]}}
  tune_refrain_maxrl: {base: tasks/refrain.yaml, method: {name: maxrl}, data.eval: [refrain_dev], grid: {optim.lr: [3.5e-4, 7e-4, 1.4e-3, 2.8e-3]}}
  tune_refrain_track: {base: tasks/refrain.yaml, method: {name: track}, data.eval: [refrain_dev], grid: {optim.lr: [3.5e-4, 7e-4, 1.4e-3, 2.8e-3]}}
  tune_refrain_track_maxrl: {base: tasks/refrain.yaml, method: {name: track, advantage: maxrl}, data.eval: [refrain_dev], grid: {optim.lr: [3.5e-4, 7e-4, 1.4e-3]}}
  tune_refrain_pkpo: {base: tasks/refrain.yaml, method: {name: pkpo}, data.eval: [refrain_dev], grid: {optim.lr: [1.75e-4, 3.5e-4, 7e-4, 1.4e-3]}}
  tune_refrain_entropic: {base: tasks/refrain.yaml, method: {name: entropic}, data.eval: [refrain_dev], grid: {optim.lr: [3.5e-4, 7e-4, 1.4e-3]}}
  tune_refrain_repo_r: {base: tasks/refrain.yaml, method: {name: repo_r}, data.eval: [refrain_dev], grid: {optim.lr: [3.5e-4, 7e-4, 1.4e-3, 2.8e-3]}}
  tune_refrain_entrocraft: {base: tasks/refrain.yaml, method: {name: entrocraft}, data.eval: [refrain_dev], grid: {optim.lr: [3.5e-4, 7e-4, 1.4e-3]}}
seeds: [100, 101]
analysis: false
