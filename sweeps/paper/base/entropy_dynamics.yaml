# Training in arXiv 2602.03392: section 5.1 and appendix B, and the authors' example configs where those are silent.
model: Qwen/Qwen2.5-7B-Instruct
steps: 1000  # ours: the paper gives none, and the authors' configs allow 20 epochs
reward: math  # ours: our grader, with our request for a boxed answer
data:
  train: runs/data/entropy_dynamics/train.jsonl  # DAPO by pass rate: docs/paper_scale.md makes it
  eval: [aime24, aime25]
  max_prompt_tokens: 1024  # the authors' configs
rollout:
  backend: vllm
  prompts: 64
  samples: 16
  temperature: 1.0
  max_new_tokens: 7168  # the authors' configs
vllm:
  memory_fraction: 0.7  # ours: what the trainer leaves free on an 80 GB GPU
optim:
  lr: 4e-7
  updates: 1
  weight_decay: 0.01  # the default of the authors' framework
eval:
  every: 20  # the authors' configs
  temperature: 0.7
  samples: 16  # ours, for the curves; the table has an evaluation of its own
ledger: {every: 5}  # ours: it records S*, S_c and the covariance for figures 3 and 5, at an extra backward pass each
