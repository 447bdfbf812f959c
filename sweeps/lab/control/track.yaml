# Track takes the rate that was tuned for its advantage alone.
runs:
  taught32_track: {base: tasks/taught32.yaml, method: {name: track}, optim.lr: 7e-4}
  taught32_track_maxrl: {base: tasks/taught32.yaml, method: {name: track, advantage: maxrl}, optim.lr: 1.4e-3}
  countdown_track: {base: tasks/countdown.yaml, method: {name: track}, optim.lr: 7e-4}
  countdown_track_maxrl: {base: tasks/countdown.yaml, method: {name: track, advantage: maxrl}, optim.lr: 1.4e-3}
  skewed32_track: {base: tasks/skewed32.yaml, method: {name: track}, optim.lr: 1.4e-3}
  skewed32_track_maxrl: {base: tasks/skewed32.yaml, method: {name: track, advantage: maxrl}, optim.lr: 7e-4}
  dim32_track: {base: tasks/dim32.yaml, method: {name: track}, optim.lr: 7e-4}
  dim32_track_maxrl: {base: tasks/dim32.yaml, method: {name: track, advantage: maxrl}, optim.lr: 7e-4}
  blind32_track: {base: tasks/blind32.yaml, method: {name: track}, optim.lr: 7e-4}
  blind32_track_maxrl: {base: tasks/blind32.yaml, method: {name: track, advantage: maxrl}, optim.lr: 1.4e-3}
seeds: [0, 1, 2, 3, 4]
analysis: false
