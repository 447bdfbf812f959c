# First: python -m experiments.pretrained.addition runs/addition
model: HuggingFaceTB/SmolLM2-135M-Instruct
reward: experiments/pretrained/addition.py:reward
out: runs/pretrained
steps: 120
data: {train: runs/addition/train.jsonl, eval: [addition=runs/addition/test.jsonl], chat: false}
rollout: {prompts: 8, samples: 8, max_new_tokens: 4}
optim: {lr: 1e-5}
eval: {every: 40, samples: 8}
checkpoint: {every: 40, keep: 1}
compute: {device: cpu, threads: 1}
