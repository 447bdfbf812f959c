# The lab preset's constants cannot hold a low target. This search judges others by how far off target they are.
base: ../countdown.yaml
set: {steps: 150, data.eval: []}
runs:
  gains:
    method: &entropic {name: entropic, target: 0.3, ki: 0.2}
    grid: {method.tau: [0, 0.3], method.normalisation: [paper], method.kp: [2, 5]}
  gains_code:
    method: *entropic
    grid: {method.tau: [0.5, 0.7], method.kp: [2, 5]}
  gains_high:
    method: *entropic
    grid: {method.kp: [10, 20], method.ki: [0.2, 1]}
  # These show where GRPO's entropy reaches 0.2 nats, and so when scores.yaml switches control on.
  crossing_cool: {rollout.temperature: 0.6}
  crossing_4: {optim.updates: 4}
seeds: [100]
analysis: false
