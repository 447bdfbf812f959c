# GRPO again. The committed runs of Clip-Cov and SAPO in scores.yaml are from another CPU than the rest, as these are.
base: ../noisy.yaml
runs:
  noisy_grpo_again:
seeds: [0, 1, 2, 3, 4]
eval:
  - {data: [countdown_test], reward: countdown}
analysis: false
