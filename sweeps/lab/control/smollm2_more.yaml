# With smollm2.yaml's three, GRPO has track's five seeds.
base: tasks/smollm2.yaml
set: {optim.lr: 5e-6}
runs:
  smollm2_grpo:
seeds: [3, 4]
analysis: false
