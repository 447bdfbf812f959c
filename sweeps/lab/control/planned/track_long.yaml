# Track takes the rate that was tuned for its advantage alone.
runs:
  plain40_track_maxrl: {base: ../tasks/plain40.yaml, method: {name: track, advantage: maxrl}, optim.lr: 1e-3}
  long96_track: {base: ../tasks/long96.yaml, method: {name: track}, optim.lr: 1.4e-3}
  long96_track_maxrl: {base: ../tasks/long96.yaml, method: {name: track, advantage: maxrl}, optim.lr: 1.4e-3}
seeds: [0, 1, 2, 3, 4]
analysis: false
