# Refrain on the tiny lab model: repeat three words ten times, without a slip.
base: lab
model: lab:refrain
reward: refrain
out: runs/lab_refrain
data: {train: refrain, eval: [refrain_test]}
steps: 60
rollout: {prompts: 8, max_new_tokens: 32}
optim: {lr: 3.5e-4, decay: 0.5}
