# Each method's best of new_tuning.yaml.
runs:
  order_grpo: {base: tasks/order.yaml, method: {name: grpo}, optim.lr: 7e-4}
  order_maxrl: {base: tasks/order.yaml, method: {name: maxrl}, optim.lr: 3.5e-4, eval: [{data: order_test, temperature: 0.5}]}
  order_track: {base: tasks/order.yaml, method: {name: track}, optim.lr: 1.75e-4}
  order_track_maxrl: {base: tasks/order.yaml, method: {name: track, advantage: maxrl}, optim.lr: 7e-4, eval: [{data: order_test, temperature: 0.5}]}
  order_pkpo: {base: tasks/order.yaml, method: {name: pkpo}, optim.lr: 3.5e-4}
  order_entropic: {base: tasks/order.yaml, method: {name: entropic}, optim.lr: 7e-4}
  order_repo_r: {base: tasks/order.yaml, method: {name: repo_r}, optim.lr: 1.4e-3}
  order_entrocraft: {base: tasks/order.yaml, method: {name: entrocraft}, optim.lr: 7e-4}
  glossary_grpo: {base: tasks/glossary.yaml, method: {name: grpo}, optim.lr: 7e-4}
  glossary_maxrl: {base: tasks/glossary.yaml, method: {name: maxrl}, optim.lr: 1.4e-3, eval: [{data: glossary_test, temperature: 0.5}]}
  glossary_track: {base: tasks/glossary.yaml, method: {name: track}, optim.lr: 7e-4}
  glossary_track_maxrl: {base: tasks/glossary.yaml, method: {name: track, advantage: maxrl}, optim.lr: 1.4e-3, eval: [{data: glossary_test, temperature: 0.5}]}
  glossary_pkpo: {base: tasks/glossary.yaml, method: {name: pkpo}, optim.lr: 1.4e-3}
  glossary_entropic: {base: tasks/glossary.yaml, method: {name: entropic}, optim.lr: 1.4e-3}
  glossary_repo_r: {base: tasks/glossary.yaml, method: {name: repo_r}, optim.lr: 1.4e-3}
  glossary_entrocraft: {base: tasks/glossary.yaml, method: {name: entrocraft}, optim.lr: 7e-4}
  refrain_grpo: {base: tasks/refrain.yaml, method: {name: grpo}, optim.lr: 1.4e-3}
  refrain_maxrl: {base: tasks/refrain.yaml, method: {name: maxrl}, optim.lr: 1.4e-3, eval: [{data: refrain_test, temperature: 0.5}]}
  refrain_track: {base: tasks/refrain.yaml, method: {name: track}, optim.lr: 1.4e-3}
  refrain_track_maxrl: {base: tasks/refrain.yaml, method: {name: track, advantage: maxrl}, optim.lr: 7e-4, eval: [{data: refrain_test, temperature: 0.5}]}
  refrain_pkpo: {base: tasks/refrain.yaml, method: {name: pkpo}, optim.lr: 3.5e-4}
  refrain_entropic: {base: tasks/refrain.yaml, method: {name: entropic}, optim.lr: 7e-4}
  refrain_repo_r: {base: tasks/refrain.yaml, method: {name: repo_r}, optim.lr: 1.4e-3}
  refrain_entrocraft: {base: tasks/refrain.yaml, method: {name: entrocraft}, optim.lr: 7e-4}
seeds: [0, 1, 2, 3, 4]
analysis: false
