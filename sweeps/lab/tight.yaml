# A regime in which clipping matters: eight passes over a small rollout, with no momentum to carry a clipped token on.
base: countdown.yaml
steps: 120
rollout: {prompts: 8}
optim: {lr: 1e-4, updates: 8, epochs: 8, betas: [0, 0.999]}
