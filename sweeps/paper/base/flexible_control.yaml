# Training in arXiv 2602.09782: section 5.1 and appendices C and D.
# Ours, since the paper does not say: a token mean, a dual clip at 3, and no warm-up, which are the defaults.
model: Qwen/Qwen2.5-Math-7B
steps: 400
reward: math  # ours: our grader, with our request for a boxed answer
data:
  train: dapo
  eval: [aime24, amc]  # ours, after figure 8
  max_prompt_tokens: 1024  # ours
rollout:
  backend: vllm
  prompts: 512
  samples: 8
  temperature: 1.0
  max_new_tokens: 3072  # ours: the paper's 4,096 is this model's whole context, which must hold the prompt too
vllm:
  memory_fraction: 0.7  # ours: what the trainer leaves free on an 80 GB GPU
optim:
  lr: 1e-6
  weight_decay: 0.1
  grad_clip: 1.0
  updates: 16  # ours: the paper gives no mini-batch size, and with one update no clip acts
eval: {every: 20, samples: 32}  # ours, for the curves, at temperature 1; the table has an evaluation of its own
