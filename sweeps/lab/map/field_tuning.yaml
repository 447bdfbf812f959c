# Every contender tries two rates, then halves or doubles for as long as its best is at the edge.
# Methods that act on the importance ratio need several updates to differ from GRPO.
base: tasks/dim32.yaml
set: {data.eval: [paths_dev]}
runs:
  tune_field_clip_b: {method.name: clip_b, grid: {optim.lr: [3.5e-4, 7e-4, 1.4e-3]}}
  tune_field_clip_v: {method.name: clip_v, grid: {optim.lr: [7e-4, 1.4e-3, 2.8e-3]}}
  tune_field_pass_at_k: {method.name: pass_at_k, grid: {optim.lr: [3.5e-4, 7e-4, 1.4e-3]}}
  tune_field_pkpo: {method.name: pkpo, grid: {optim.lr: [3.5e-4, 7e-4, 1.4e-3]}}
  tune_field_qae: {method.name: qae, grid: {optim.lr: [7e-4, 1.4e-3, 2.8e-3]}}
  tune_field_steer_reweight: {method.name: steer_reweight, grid: {optim.lr: [7e-4, 1.4e-3, 2.8e-3]}}
  tune_field_grpo_4: {method.name: grpo, optim.updates: 4, grid: {optim.lr: [1.75e-4, 3.5e-4, 7e-4]}}
  tune_field_id_4: {method.name: id, optim.updates: 4, grid: {optim.lr: [1.75e-4, 3.5e-4, 7e-4]}}
  tune_field_did_4: {method.name: did, optim.updates: 4, grid: {optim.lr: [1.75e-4, 3.5e-4, 7e-4]}}
  tune_field_od_4: {method.name: od, optim.updates: 4, grid: {optim.lr: [1.75e-4, 3.5e-4, 7e-4]}}
  tune_field_ce_gppo_4: {method.name: ce_gppo, optim.updates: 4, grid: {optim.lr: [3.5e-4, 7e-4, 1.4e-3]}}
  tune_field_dppo_4: {method.name: dppo, optim.updates: 4, grid: {optim.lr: [3.5e-4, 7e-4, 1.4e-3]}}
seeds: [100, 101]
analysis: false
