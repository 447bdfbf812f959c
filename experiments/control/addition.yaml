# First: python -m experiments.control.addition runs/addition
model: HuggingFaceTB/SmolLM2-135M-Instruct
reward: experiments/control/addition.py:reward
out: runs/smollm2
steps: 120
data: {train: runs/addition/train.jsonl, eval: [addition=runs/addition/test.jsonl], chat: false}
rollout: {prompts: 8, samples: 8, max_new_tokens: 4}
optim: {lr: 1e-5}
eval: {every: 40, samples: 8}
checkpoint: {every: 40, keep: 1}
compute: {device: cpu, threads: 1}
