# Figures 9 and 13. They are compared with noisy_id in scores.yaml.
base: ../noisy.yaml
runs:
  phases:
    method.name: id
    grid: {method.phase_ratio: [0.3, 0.6]}
    eval: [{data: [countdown_test], reward: countdown}]
  constant_id:
    method: {name: id, upper_slope: 0, upper_intercept: 0.28, lower_slope: 0, lower_intercept: 0.28}
seeds: [0, 1, 2]
analysis: false
