base: ../noisy.yaml
runs:
  upper_noisy: {method.name: dynamic_upper}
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
    eval:
      - {data: [countdown_test], reward: countdown}
seeds: [0, 1, 2]
analysis: false
