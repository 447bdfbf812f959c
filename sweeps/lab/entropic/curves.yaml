# These are compared with the first steps of the runs in scores.yaml.
base: ../countdown.yaml
set: {steps: 150, data.eval: []}
runs:
  psr: {steps: 60, method.name: psr}
  mask:
    steps: 60
    method: {name: group_mask, tau: 0.5}
    grid: {method.samples: [positive, negative], method.probability: [high, low]}
  hold:
    method.name: entropic
    grid: {method.target: [0.25, 0.4, 0.6]}
  hold_p: {method: {name: entropic, target: 0.4, ki: 0}}
  hold_published_gains: {method: {name: entropic, target: 0.4, kp: 1, ki: 0.01, tau: 0.95, anti_windup: false}}
  hold_off_policy_pi: {optim.updates: 4, method: {name: entropic, target: 0.4}}
  hold_off_policy_p: {optim.updates: 4, method: {name: entropic, target: 0.4, ki: 0}}
  plug_and_play: {method: {name: entropic, target: 0.4, start: 50}}
seeds: [0, 1, 2]
analysis: false
