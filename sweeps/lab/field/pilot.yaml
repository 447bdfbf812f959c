# Which size and length of task the field runs on. At 400 steps on 40 nodes GRPO is still climbing, and has not stalled.
base: ../paths.yaml
set: {data.eval: [paths_dev], optim.lr: 7e-4}
runs:
  pilot_plain40: {steps: 800}
  pilot_short32: {steps: 500, paths: {nodes: 32, hops: 4}}
grid: {method.name: [grpo, entropic]}
seeds: [100]
analysis: false
