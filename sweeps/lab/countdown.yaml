# The config that the lab's sweeps share. They also share one --out, so a run that two of them name is trained once.
base: lab
own_warm_start: false  # all seeds start from one model
eval: {every: 100}
checkpoint: {every: 0}
log: {samples_every: 0}

# From entropic/gains.yaml. The paper has kp 1, ki 0.01, tau 0.95 and no anti-windup.
method_defaults:
  entropic: {kp: 20, ki: 1, tau: 0.5, normalisation: code, anti_windup: true}
