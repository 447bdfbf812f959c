base: plain40.yaml
steps: 60
model: lab:refrain
reward: refrain
data: {train: refrain, eval: [refrain_test]}
rollout: {prompts: 8, max_new_tokens: 32}
