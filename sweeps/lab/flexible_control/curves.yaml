base: ../noisy.yaml
runs:
  upper_noisy:
    method.name: dynamic_upper
    eval: &true_reward [{data: [countdown_test], reward: countdown}]
  lower_noisy: {method.name: dynamic_lower}
  grpo_tight: &true {steps: 50, reward: countdown}
  upper_tight: {<<: *true, method.name: dynamic_upper}
  lower_tight: {<<: *true, method.name: dynamic_lower}
  grpo_random: &random {steps: 50, reward: "experiments/flexible_control/noisy.py:wholly"}
  upper_random: {<<: *random, method.name: dynamic_upper}
  lower_random: {<<: *random, method.name: dynamic_lower}
  region:
    steps: 25
    method.name: region_clip
    grid: {method.region: [e1, e2, e3, e4], method.others: [clip, freeze]}
  frozen: {steps: 25, method: {name: region_clip, others: freeze, width: 0}}
  id:
    method.name: id
    grid: {method.phase_ratio: [0.3, 0.6]}
    eval: *true_reward
  id_constant:
    method: {name: id, upper_slope: 0, upper_intercept: 0.28, lower_slope: 0, lower_intercept: 0.28}
seeds: [0, 1, 2]
analysis: false
