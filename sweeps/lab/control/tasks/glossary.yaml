base: plain40.yaml
steps: 200
model: lab:glossary
reward: glossary
data: {train: glossary, eval: [glossary_test]}
rollout: {prompts: 16, max_new_tokens: 4}
