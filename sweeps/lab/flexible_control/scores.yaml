base: ../noisy.yaml
runs:
  grpo_noisy:
  id: {method.name: id}
  did: {method.name: did}
  od: {method.name: od}
  id_prose: {method: {name: id, phase_two: prose}}
  did_prose: {method: {name: did, phase_two: prose}}
  clip_higher: {method.name: clip_higher}
  clip_lower: {method.name: clip_lower}
  entropy_bonus: {method: {name: entropy_bonus, coefficient: 1e-2}}
  clip_cov_noisy: {method.name: clip_cov}
  sapo: {method.name: sapo}
  gspo: {method.name: gspo}
seeds: [0, 1, 2, 3, 4]
eval:
  - {data: [countdown_test], reward: countdown}
analysis: false
