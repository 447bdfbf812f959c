# Countdown followed by talk that the reward ignores. With four passes and no momentum, the clip thresholds act.
base: lab
model: lab:chatty
reward: chatty
out: runs/lab_chatty
steps: 200
data: {train: chatty, eval: [chatty_test]}
rollout: {prompts: 16, max_new_tokens: 24}
optim: {lr: 2e-4, updates: 8, epochs: 4, betas: [0, 0.999]}
eval: {every: 100}
