# GRPO tries two rates, then halves or doubles for as long as its best is at the edge.
base: tasks/smollm2.yaml
set: {data.eval: [addition_dev=runs/addition/dev.jsonl]}
runs:
  tune_smollm2_grpo: {grid: {optim.lr: [2.5e-6, 5e-6, 1e-5, 2e-5]}}
seeds: [100, 101]
analysis: false
