# The config that the sweeps on Paths share.
base: lab_paths
steps: 400
paths: {nodes: 40, hops: 5, warm_start: 600}
eval: {every: 2000}
checkpoint: {every: 0}
log: {samples_every: 0}

method_defaults:
  entropic: {tau: 0.5, kp: 20, ki: 1, normalisation: code, anti_windup: true, relative: true,
             target: [[0, 1], [0.3, 0.6], [0.7, 0.4], [0.9, 0.15], [1, 0.08]]}
