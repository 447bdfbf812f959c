# Countdown in a regime where clipping matters: eight passes over a small rollout, and no momentum to carry a clipped
# token on. A coin decides half of the rewards, so a sweep's `eval` entry scores these runs with the true one.
base: countdown.yaml
steps: 120
reward: experiments/flexible_control/noisy.py:half
data: {eval: []}
rollout: {prompts: 8}
optim: {lr: 1e-4, updates: 8, epochs: 8, betas: [0, 0.999]}
