# Each method's best of new_tuning.yaml.
runs:
  order_pkpo: {base: ../tasks/order.yaml, method: {name: pkpo}, optim.lr: 3.5e-4}
  order_entropic: {base: ../tasks/order.yaml, method: {name: entropic}, optim.lr: 7e-4}
  order_repo_r: {base: ../tasks/order.yaml, method: {name: repo_r}, optim.lr: 3.5e-4}
  order_entrocraft: {base: ../tasks/order.yaml, method: {name: entrocraft}, optim.lr: 3.5e-4}
  glossary_pkpo: {base: ../tasks/glossary.yaml, method: {name: pkpo}, optim.lr: 1.4e-3}
  glossary_entropic: {base: ../tasks/glossary.yaml, method: {name: entropic}, optim.lr: 1.4e-3}
  glossary_repo_r: {base: ../tasks/glossary.yaml, method: {name: repo_r}, optim.lr: 1.4e-3}
  glossary_entrocraft: {base: ../tasks/glossary.yaml, method: {name: entrocraft}, optim.lr: 7e-4}
  refrain_pkpo: {base: ../tasks/refrain.yaml, method: {name: pkpo}, optim.lr: 1.4e-3}
  refrain_entropic: {base: ../tasks/refrain.yaml, method: {name: entropic}, optim.lr: 1.4e-3}
  refrain_repo_r: {base: ../tasks/refrain.yaml, method: {name: repo_r}, optim.lr: 1.4e-3}
  refrain_entrocraft: {base: ../tasks/refrain.yaml, method: {name: entrocraft}, optim.lr: 7e-4}
seeds: [0, 1, 2, 3, 4]
analysis: false
