base: ../noisy.yaml
runs:
  noisy:
    grid: {method.name: [grpo, clip_higher, clip_lower, clip_cov, sapo, gspo, id, did, od]}
  noisy_entropy_bonus: {method: {name: entropy_bonus, coefficient: 1e-2}}
seeds: [0, 1, 2, 3, 4]
eval:
  - {data: [countdown_test], reward: countdown}
analysis: false
