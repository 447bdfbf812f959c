# Track takes the rate that was tuned for its advantage alone.
runs:
  plain40_track: {base: tasks/plain40.yaml, method: {name: track}, optim.lr: 3.5e-4}
seeds: [0, 1, 2, 3, 4]
analysis: false
