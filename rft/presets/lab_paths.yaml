# Paths on the tiny lab model: a search task in which GRPO stalls for want of exploration. `paths.*` are its dials.
base: lab
model: lab:paths
reward: paths
out: runs/lab_paths
steps: 800
data: {train: paths, eval: [paths_test]}
optim: {lr: 7e-4, decay: 0.5}
eval: {every: 200}
checkpoint: {every: 200}
log: {samples_every: 200}
compute: {merge_responses: true}
