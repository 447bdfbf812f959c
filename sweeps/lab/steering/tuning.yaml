# Six tries for each contender: GRPO, each paper, and steer.
base: ../countdown.yaml
set: {steps: 600, data.eval: [countdown_dev]}
runs:
  tune_long_grpo:
    grid: {optim.lr: [1.25e-4, 2.5e-4, 3.5e-4, 5e-4]}
  tune_long_grpo_4:
    optim.updates: 4
    grid: {optim.lr: [9e-5, 1.25e-4]}

  tune_long_clip_b:
    method: {name: clip_b, mu: 2}
    grid: &rates {optim.lr: [3.5e-4, 5e-4]}
  tune_long_clip_v:
    method: {name: clip_v, mu: 4.5}
    grid: *rates
  tune_long_clip_v_mild:
    method: {name: clip_v, mu: 6}
    grid: *rates

  tune_long_schedule:
    optim.updates: 4
    grid: {method.name: [id, did, od], optim.lr: [1.25e-4, 2.5e-4]}

  tune_long_entropic_from_200:
    method: {name: entropic, target: 0.15, start: 200}
    grid: *rates
  tune_long_entropic_from_300:
    method: {name: entropic, target: 0.1, start: 300}
    grid: *rates
  tune_long_entropic_from_400:
    method: {name: entropic, target: 0.08, start: 400}
    grid: *rates

  tune_long_steer_hold:
    method: {name: steer, relative: true, target: [[0, 1], [0.1, 0.5], [0.45, 0.5], [0.75, 0.12], [1, 0.04]]}
    grid: {optim.lr: [5e-4]}
  tune_long_steer_late:
    method: {name: steer, relative: true, target: [[0, 1], [0.1, 0.4], [0.6, 0.4], [0.85, 0.12], [1, 0.04]]}
    grid: {optim.lr: [1e-3]}
  tune_long_steer_open:
    method: {name: steer, relative: true, ceiling: 5, target: [[0, 1], [0.1, 0.4], [0.5, 0.3], [1, 0.1]]}
    grid: {optim.lr: [2.5e-4, 5e-4]}
  tune_long_steer_mild:
    method: {name: steer, relative: true, ceiling: 5, target: [[0, 1], [0.15, 0.4], [0.4, 0.18], [1, 0.09]]}
    grid: {optim.lr: [3.5e-4], method.actuator: [bonus, discriminator]}
seeds: [100]
analysis: false
