# Countdown on the tiny lab model: a search task, in which exploration matters.
model: lab:countdown
reward: countdown
out: runs/lab
steps: 300
data: {train: countdown, eval: [countdown_test]}
rollout: {prompts: 32, samples: 8, max_new_tokens: 8}
optim: {lr: 5e-4, micro_batch_tokens: 8192}
eval: {every: 50, samples: 16}
checkpoint: {every: 50}
log: {samples_every: 50}
compute: {device: cpu, threads: 1}

# The lab's constants, not the papers': each method's own defaults are the published ones.
method_defaults:
  entropic: {tau: 0.5, kp: 5, ki: 0.2, normalisation: paper, anti_windup: true}
  ppo: {critic_lr: 1e-3}
  gae: {critic_lr: 1e-3}
  clip_b: {mu: 1.5}
  clip_v: {mu: 3, cap: null}
