# The search for a setting in which a few percent of the tokens are clipped in both phases, and entropy does not run away.
base: ../chatty.yaml
set: {data.eval: []}
runs:
  try_16_passes:
    steps: 30
    rollout.prompts: 8
    optim: {updates: 16, epochs: 16}
    grid: {method.name: [grpo, dynamic_upper, dynamic_lower], optim.lr: [1e-4, 2e-4]}
  try_8_prompts:
    steps: 40
    rollout.prompts: 8
    optim: {epochs: 8, grad_clip: 0.03}
    grid: {method.name: [grpo, dynamic_upper]}
  try_4_prompts:
    steps: 30
    rollout: {prompts: 4, samples: 16, temperature: 0.7}
    optim: {updates: 16, epochs: 16, lr: 1e-4}
  try_cool:
    steps: 60
    rollout.temperature: 0.5
    method.name: id
    optim.grad_clip: 0.05
    grid: {optim.lr: [1.5e-4, 4e-4]}
  try_8_passes: {steps: 50, method.name: id, optim: {epochs: 8, lr: 2.5e-4, grad_clip: 0.03}}
seeds: [100, 101]
analysis: false
