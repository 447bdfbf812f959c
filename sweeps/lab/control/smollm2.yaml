# All take the rate that smollm2_tuning.yaml chose for GRPO, and nothing else is tuned.
base: tasks/smollm2.yaml
set: {optim.lr: 5e-6}
runs:
  smollm2_grpo:
  smollm2_curve:
    method: {name: track, target: 0.6, relative: true}
  smollm2_entropic:  # the lab's gains, scaled down for a target over three times as high
    method: {name: entropic, target: 0.6, relative: true, tau: 0.5, kp: 6, ki: 0.3, anti_windup: true}
  smollm2_clip_b: {method.name: clip_b}
  smollm2_id: {method.name: id, optim.updates: 4}  # with one update, no threshold acts
seeds: [0, 1, 2]
analysis: false
