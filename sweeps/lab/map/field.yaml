# Each contender's best of field_tuning.yaml.
base: tasks/dim32.yaml
runs:
  field_clip_b: {method.name: clip_b, optim.lr: 7e-4}
  field_clip_v: {method.name: clip_v, optim.lr: 1.4e-3}
  field_pass_at_k: {method.name: pass_at_k, optim.lr: 7e-4}
  field_pkpo: {method.name: pkpo, optim.lr: 7e-4}
  field_qae: {method.name: qae, optim.lr: 1.4e-3}
  field_steer_reweight: {method.name: steer_reweight, optim.lr: 1.4e-3}
  field_grpo_4: {method.name: grpo, optim.updates: 4, optim.lr: 3.5e-4}
  field_id_4: {method.name: id, optim.updates: 4, optim.lr: 3.5e-4}
  field_did_4: {method.name: did, optim.updates: 4, optim.lr: 3.5e-4}
  field_od_4: {method.name: od, optim.updates: 4, optim.lr: 3.5e-4}
  field_ce_gppo_4: {method.name: ce_gppo, optim.updates: 4, optim.lr: 7e-4}
  field_dppo_4: {method.name: dppo, optim.updates: 4, optim.lr: 7e-4}
  field_early: {optim.lr: 7e-4, data.eval: [paths_dev, paths_test], eval.every: 50}  # GRPO, to be stopped on the dev set
seeds: [0, 1, 2, 3, 4]
analysis: false
