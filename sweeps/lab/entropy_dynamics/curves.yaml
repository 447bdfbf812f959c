# These are compared with the first steps of the runs in scores.yaml.
base: ../countdown.yaml
set: {data.eval: []}
runs:
  sign:
    steps: 40
    method.name: sign_mask
    grid:
      method.action: [keep, mask]
      method.samples: [positive, negative]
      method.sign: [positive, negative]
  clip_b:
    steps: 150
    method.name: clip_b
    grid: {method.mu: [1.5, 2.5]}
  clip_v:
    steps: 150
    method.name: clip_v
    grid: {method.mu: [3, 8.5]}
seeds: [0, 1, 2]
analysis: false
