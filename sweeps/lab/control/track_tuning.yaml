# Track on Paths and Countdown. Each search halves or doubles while its best rate is at the edge.
runs:
  tune_taught32_track: {base: tasks/taught32.yaml, method: {name: track}, data.eval: [paths_dev], grid: {optim.lr: [7e-4, 1.4e-3, 2.8e-3]}}
  tune_taught32_track_maxrl: {base: tasks/taught32.yaml, method: {name: track, advantage: maxrl}, data.eval: [paths_dev], grid: {optim.lr: [7e-4, 1.4e-3, 2.8e-3, 5.6e-3]}}
  tune_skewed32_track: {base: tasks/skewed32.yaml, method: {name: track}, data.eval: [paths_dev], grid: {optim.lr: [3.5e-4, 7e-4, 1.4e-3]}}
  tune_skewed32_track_maxrl: {base: tasks/skewed32.yaml, method: {name: track, advantage: maxrl}, data.eval: [paths_dev], grid: {optim.lr: [7e-4, 1.4e-3, 2.8e-3, 5.6e-3]}}
  tune_dim32_track: {base: tasks/dim32.yaml, method: {name: track}, data.eval: [paths_dev], grid: {optim.lr: [3.5e-4, 7e-4, 1.4e-3]}}
  tune_dim32_track_maxrl: {base: tasks/dim32.yaml, method: {name: track, advantage: maxrl}, data.eval: [paths_dev], grid: {optim.lr: [7e-4, 1.4e-3, 2.8e-3]}}
  tune_blind32_track: {base: tasks/blind32.yaml, method: {name: track}, data.eval: [paths_dev], grid: {optim.lr: [3.5e-4, 7e-4, 1.4e-3]}}
  tune_blind32_track_maxrl: {base: tasks/blind32.yaml, method: {name: track, advantage: maxrl}, data.eval: [paths_dev], grid: {optim.lr: [3.5e-4, 7e-4, 1.4e-3]}}
  tune_plain40_track: {base: tasks/plain40.yaml, method: {name: track}, data.eval: [paths_dev], own_warm_start: false, grid: {optim.lr: [5e-4, 7e-4, 1e-3]}}
  tune_plain40_track_maxrl: {base: tasks/plain40.yaml, method: {name: track, advantage: maxrl}, data.eval: [paths_dev], own_warm_start: false, grid: {optim.lr: [7e-4, 1e-3, 1.4e-3]}}
  tune_countdown_track: {base: tasks/countdown.yaml, method: {name: track}, data.eval: [countdown_dev], grid: {optim.lr: [7e-4, 1.4e-3, 2.8e-3]}}
  tune_countdown_track_maxrl: {base: tasks/countdown.yaml, method: {name: track, advantage: maxrl}, data.eval: [countdown_dev], grid: {optim.lr: [7e-4, 1.4e-3, 2.8e-3, 5.6e-3]}}
seeds: [100, 101]
analysis: false
