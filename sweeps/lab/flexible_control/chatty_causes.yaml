# What the thresholds need in order to act, and which tokens they act through.
base: ../chatty.yaml
set: {steps: 100, data.eval: []}
runs:
  momentum:
    optim.betas: [0.9, 0.999]
    grid: {method.name: [grpo, dynamic_upper]}
  region:
    steps: 25
    method.name: region_clip
    grid: &regions {method.region: [e1, e2, e3, e4]}
  frozen:
    steps: 25
    method: {name: region_clip, others: freeze}
    grid: *regions
  frozen_all: {steps: 25, method: {name: region_clip, others: freeze, width: 0}}
seeds: [0, 1, 2, 3, 4]
analysis: false
