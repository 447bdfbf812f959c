# Each method's best of baselines_tuning.yaml. `curve` is track on the curve that EntroPIC also follows.
runs:
  taught32_entropic: {base: tasks/taught32.yaml, method: {name: entropic}, optim.lr: 7e-4}
  taught32_curve: {base: tasks/taught32.yaml, method: {name: track, relative: true, target: &curve [[0, 1], [0.3, 0.6], [0.7, 0.4], [0.9, 0.15], [1, 0.08]]}, optim.lr: 2.8e-3}
  countdown_entropic: {base: tasks/countdown.yaml, method: {name: entropic}, optim.lr: 1.4e-3}
  countdown_curve: {base: tasks/countdown.yaml, method: {name: track, relative: true, target: *curve}, optim.lr: 7e-4}
  skewed32_entropic: {base: tasks/skewed32.yaml, method: {name: entropic}, optim.lr: 7e-4}
  skewed32_curve: {base: tasks/skewed32.yaml, method: {name: track, relative: true, target: *curve}, optim.lr: 1.4e-3}
  dim32_entropic: {base: tasks/dim32.yaml, method: {name: entropic}, optim.lr: 7e-4}
  dim32_curve: {base: tasks/dim32.yaml, method: {name: track, relative: true, target: *curve}, optim.lr: 7e-4}
  dim32_pkpo: {base: tasks/dim32.yaml, method: {name: pkpo}, optim.lr: 7e-4}
  blind32_entropic: {base: tasks/blind32.yaml, method: {name: entropic}, optim.lr: 1.4e-3}
  blind32_curve: {base: tasks/blind32.yaml, method: {name: track, relative: true, target: *curve}, optim.lr: 7e-4}
  plain40_entropic: {base: tasks/plain40.yaml, method: {name: entropic}, optim.lr: 1.4e-3, data.eval: [paths_dev, paths_test]}
  plain40_pkpo: {base: tasks/plain40.yaml, method: {name: pkpo}, optim.lr: 1e-3, data.eval: [paths_dev, paths_test]}
  plain40_curve: {base: tasks/plain40.yaml, method: {name: track, relative: true, target: *curve}, optim.lr: 1.4e-3, data.eval: [paths_dev, paths_test]}
  long96_entropic: {base: tasks/long96.yaml, method: {name: entropic}, optim.lr: 1.4e-3}
  long96_curve: {base: tasks/long96.yaml, method: {name: track, relative: true, target: *curve}, optim.lr: 1.4e-3}
seeds: [0, 1, 2, 3, 4]
analysis: false
