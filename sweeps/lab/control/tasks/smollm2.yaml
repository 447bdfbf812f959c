# The config that the sweeps on SmolLM2 share.
base: ../../../../experiments/control/addition.yaml
steps: 80
eval: {every: 80}
checkpoint: {every: 0}
log: {samples_every: 0}
compute: {merge_responses: true}
own_warm_start: false  # as the runs stored it; only a toy task reads it
