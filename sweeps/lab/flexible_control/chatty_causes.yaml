# What the thresholds need in order to act, and which tokens they act through.
base: ../chatty.yaml
set: {steps: 100, data.eval: []}
runs:
  chatty_momentum:
    optim.betas: [0.9, 0.999]
    grid: {method.name: [grpo, dynamic_upper]}
  chatty_region:
    steps: 25
    method.name: region_clip
    grid: {method.region: [e1, e2, e3, e4], method.others: [clip, freeze]}
  chatty_frozen: {steps: 25, method: {name: region_clip, others: freeze, width: 0}}
seeds: [0, 1, 2, 3, 4]
analysis: false
