# The config that the lab's sweeps share. They also share one --out, so a run that two of them name is trained once.
base: lab
eval: {every: 100}
checkpoint: {every: 0}
log: {samples_every: 0}
