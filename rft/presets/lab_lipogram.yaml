# Lipogram on the tiny lab model: write 30 words, with two given words and without two others.
base: lab
model: lab:lipogram
reward: lipogram
out: runs/lab_lipogram
data: {train: lipogram, eval: [lipogram_test]}
steps: 100
rollout: {prompts: 8, max_new_tokens: 32}
optim: {lr: 7e-4, decay: 0.5}
