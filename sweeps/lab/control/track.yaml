# Each method's best of track_tuning.yaml.
runs:
  taught32_track: {base: tasks/taught32.yaml, method: {name: track}, optim.lr: 1.4e-3}
  taught32_track_maxrl: {base: tasks/taught32.yaml, method: {name: track, advantage: maxrl}, optim.lr: 2.8e-3, eval: [{data: paths_test, temperature: 0.5}]}
  skewed32_track: {base: tasks/skewed32.yaml, method: {name: track}, optim.lr: 7e-4}
  skewed32_track_maxrl: {base: tasks/skewed32.yaml, method: {name: track, advantage: maxrl}, optim.lr: 2.8e-3, eval: [{data: paths_test, temperature: 0.5}]}
  dim32_track: {base: tasks/dim32.yaml, method: {name: track}, optim.lr: 7e-4}
  dim32_track_maxrl: {base: tasks/dim32.yaml, method: {name: track, advantage: maxrl}, optim.lr: 1.4e-3, eval: [{data: paths_test, temperature: 0.5}]}
  blind32_track: {base: tasks/blind32.yaml, method: {name: track}, optim.lr: 7e-4}
  blind32_track_maxrl: {base: tasks/blind32.yaml, method: {name: track, advantage: maxrl}, optim.lr: 7e-4, eval: [{data: paths_test, temperature: 0.5}]}
  plain40_track: {base: tasks/plain40.yaml, method: {name: track}, optim.lr: 7e-4}
  plain40_track_maxrl: {base: tasks/plain40.yaml, method: {name: track, advantage: maxrl}, optim.lr: 1e-3, eval: [{data: paths_test, temperature: 0.5}]}
  countdown_track: {base: tasks/countdown.yaml, method: {name: track}, optim.lr: 1.4e-3}
  countdown_track_maxrl: {base: tasks/countdown.yaml, method: {name: track, advantage: maxrl}, optim.lr: 2.8e-3, eval: [{data: countdown_test, temperature: 0.5}]}
  # No search was run on long96. Every method that had one there chose this rate.
  long96_track: {base: tasks/long96.yaml, method: {name: track}, optim.lr: 1.4e-3}
  long96_track_maxrl: {base: tasks/long96.yaml, method: {name: track, advantage: maxrl}, optim.lr: 1.4e-3, eval: [{data: paths_test, temperature: 0.5}]}
seeds: [0, 1, 2, 3, 4]
analysis: false
