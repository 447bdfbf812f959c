# On-policy training in arXiv 2511.15248: section 5.1 and appendix B.
model: Qwen/Qwen3-8B-Base  # as in the authors' script; the paper first tunes it on about 10,000 examples
steps: 2000
reward: math  # Math-Verify, as in the paper; the request for a boxed answer is ours
data:
  train: runs/data/entropic/train.jsonl  # DAPO, Open-Reasoner-Zero and DeepScaleR: docs/paper_scale.md makes it
  eval: [aime24, aime25]  # ours
  max_prompt_tokens: 2048
rollout:
  backend: vllm
  prompts: 512
  samples: 8
  temperature: 0.6
  max_new_tokens: 8192
vllm:
  memory_fraction: 0.7  # ours: what the trainer leaves free on an 80 GB GPU
optim:
  lr: 1e-6
  updates: 1
  weight_decay: 0.01  # ours: the default of verl, which the authors use
eval:
  every: 20
  temperature: 0.6
  top_p: 0.95
  samples: 16  # ours, for the curves; the tables have an evaluation of their own
