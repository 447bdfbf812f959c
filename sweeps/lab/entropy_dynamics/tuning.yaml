# Three tries a method.
base: ../countdown.yaml
set: {data.eval: [countdown_dev]}
runs:
  tune_clip_b:
    method.name: clip_b
    grid: {method.mu: [1.5, 2, 2.5]}
  tune_clip_v:
    method.name: clip_v
    grid: {method.mu: [3, 4.5, 6]}
seeds: [100]
analysis: false
