# Glossary on the tiny lab model: translate three words, some of which it has learnt wrongly.
base: lab
model: lab:glossary
reward: glossary
out: runs/lab_glossary
data: {train: glossary, eval: [glossary_test]}
steps: 200
rollout: {prompts: 16, max_new_tokens: 4}
compute: {merge_responses: true}
optim: {lr: 7e-4, decay: 0.5}
