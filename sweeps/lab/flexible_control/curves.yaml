base: ../noisy.yaml
runs:
  upper_noisy:
    method.name: dynamic_upper
    eval: &true_reward [{data: [countdown_test], reward: countdown}]
  lower_noisy: {method.name: dynamic_lower}
  grpo_tight: {reward: countdown}
  upper_tight: {reward: countdown, method.name: dynamic_upper}
  lower_tight: {reward: countdown, method.name: dynamic_lower}
  region:
    steps: 40
    method.name: region_clip
    grid: {method.region: [e1, e2, e3, e4], method.others: [clip, freeze]}
  frozen: {steps: 40, method: {name: region_clip, others: freeze, width: 0}}
  id:
    method.name: id
    grid: {method.phase_ratio: [0.3, 0.4, 0.6]}
    eval: *true_reward
  id_constant:
    method: {name: id, upper_slope: 0, upper_intercept: 0.28, lower_slope: 0, lower_intercept: 0.28}
seeds: [0, 1, 2]
analysis: false
