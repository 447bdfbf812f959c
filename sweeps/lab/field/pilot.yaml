# Which size and length of task the field runs on. At 400 steps on 40 nodes GRPO is still climbing, and has not stalled.
base: ../paths.yaml
set: {data.eval: [paths_dev], optim.lr: 7e-4}
runs:
  pilot_plain40: {steps: 800}
  pilot_shorter40: {steps: 600, optim.lr: 1e-3}
grid: {method.name: [grpo, entropic, track]}
seeds: [100]
analysis: false
