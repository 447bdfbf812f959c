# The config that the sweeps on Chatty Countdown share. Every method has its published constants.
base: lab_chatty
own_warm_start: false  # all seeds start from one model
eval: {every: 1000}
checkpoint: {every: 0}
log: {samples_every: 0}
