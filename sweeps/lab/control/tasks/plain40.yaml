# The task that the others change.
base: lab_paths
eval: {every: 2000}
checkpoint: {every: 0}
log: {samples_every: 0}

# EntroPIC has the gains that were tuned on Countdown, and a falling curve. Entrocraft's band is in units of the first entropy.
method_defaults:
  entropic:
    {kp: 20, ki: 1, tau: 0.5, normalisation: code, anti_windup: true, relative: true,
     target: [[0, 1], [0.3, 0.6], [0.7, 0.4], [0.9, 0.15], [1, 0.08]]}
  entrocraft: {relative: true}
