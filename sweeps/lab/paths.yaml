# The config that the sweeps on Paths share.
base: lab_paths
own_warm_start: true
eval: {every: 2000}
checkpoint: {every: 0}
log: {samples_every: 0}

# The gains are those tuned on Countdown, and the target is track's default curve.
method_defaults:
  entropic:
    {kp: 20, ki: 1, tau: 0.5, normalisation: code, anti_windup: true, relative: true,
     target: [[0, 1], [0.3, 0.6], [0.7, 0.4], [0.9, 0.15], [1, 0.08]]}
