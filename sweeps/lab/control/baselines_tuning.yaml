# Each method tries two rates, then halves or doubles while its best is at the edge. On plain40 it also tries a decay over the whole run.
runs:
  tune_taught32_entropic: {base: tasks/taught32.yaml, method: {name: entropic}, data.eval: [paths_dev], grid: {optim.lr: [3.5e-4, 7e-4, 1.4e-3]}}
  tune_taught32_grpo: {base: tasks/taught32.yaml, method: {name: grpo}, data.eval: [paths_dev], grid: {optim.lr: [3.5e-4, 7e-4, 1.4e-3]}}
  tune_taught32_maxrl: {base: tasks/taught32.yaml, method: {name: maxrl}, data.eval: [paths_dev], grid: {optim.lr: [7e-4, 1.4e-3, 2.8e-3]}}
  tune_taught32_curve: {base: tasks/taught32.yaml, method: {name: track, relative: true, target: &curve [[0, 1], [0.3, 0.6], [0.7, 0.4], [0.9, 0.15], [1, 0.08]]}, data.eval: [paths_dev], grid: {optim.lr: [7e-4, 1.4e-3, 2.8e-3, 5.6e-3]}}
  tune_countdown_entropic: {base: tasks/countdown.yaml, method: {name: entropic}, data.eval: [countdown_dev], grid: {optim.lr: [7e-4, 1.4e-3, 2.8e-3]}}
  tune_countdown_grpo: {base: tasks/countdown.yaml, method: {name: grpo}, data.eval: [countdown_dev], grid: {optim.lr: [3.5e-4, 7e-4, 1.4e-3]}}
  tune_countdown_maxrl: {base: tasks/countdown.yaml, method: {name: maxrl}, data.eval: [countdown_dev], grid: {optim.lr: [7e-4, 1.4e-3, 2.8e-3]}}
  tune_countdown_curve: {base: tasks/countdown.yaml, method: {name: track, relative: true, target: *curve}, data.eval: [countdown_dev], grid: {optim.lr: [3.5e-4, 7e-4, 1.4e-3]}}
  tune_skewed32_entropic: {base: tasks/skewed32.yaml, method: {name: entropic}, data.eval: [paths_dev], grid: {optim.lr: [3.5e-4, 7e-4, 1.4e-3]}}
  tune_skewed32_grpo: {base: tasks/skewed32.yaml, method: {name: grpo}, data.eval: [paths_dev], grid: {optim.lr: [7e-4, 1.4e-3, 2.8e-3]}}
  tune_skewed32_maxrl: {base: tasks/skewed32.yaml, method: {name: maxrl}, data.eval: [paths_dev], grid: {optim.lr: [3.5e-4, 7e-4, 1.4e-3]}}
  tune_skewed32_curve: {base: tasks/skewed32.yaml, method: {name: track, relative: true, target: *curve}, data.eval: [paths_dev], grid: {optim.lr: [7e-4, 1.4e-3, 2.8e-3]}}
  tune_dim32_entropic: {base: tasks/dim32.yaml, method: {name: entropic}, data.eval: [paths_dev], grid: {optim.lr: [3.5e-4, 7e-4, 1.4e-3, 2.8e-3]}}
  tune_dim32_grpo: {base: tasks/dim32.yaml, method: {name: grpo}, data.eval: [paths_dev], grid: {optim.lr: [3.5e-4, 7e-4, 1.4e-3]}}
  tune_dim32_maxrl: {base: tasks/dim32.yaml, method: {name: maxrl}, data.eval: [paths_dev], grid: {optim.lr: [3.5e-4, 7e-4, 1.4e-3, 2.8e-3]}}
  tune_dim32_curve: {base: tasks/dim32.yaml, method: {name: track, relative: true, target: *curve}, data.eval: [paths_dev], grid: {optim.lr: [3.5e-4, 7e-4, 1.4e-3, 2.8e-3]}}
  tune_dim32_pkpo: {base: tasks/dim32.yaml, method: {name: pkpo}, data.eval: [paths_dev], grid: {optim.lr: [3.5e-4, 7e-4, 1.4e-3]}}
  tune_blind32_entropic: {base: tasks/blind32.yaml, method: {name: entropic}, data.eval: [paths_dev], grid: {optim.lr: [7e-4, 1.4e-3, 2.8e-3]}}
  tune_blind32_grpo: {base: tasks/blind32.yaml, method: {name: grpo}, data.eval: [paths_dev], grid: {optim.lr: [3.5e-4, 7e-4, 1.4e-3]}}
  tune_blind32_maxrl: {base: tasks/blind32.yaml, method: {name: maxrl}, data.eval: [paths_dev], grid: {optim.lr: [7e-4, 1.4e-3, 2.8e-3]}}
  tune_blind32_curve: {base: tasks/blind32.yaml, method: {name: track, relative: true, target: *curve}, data.eval: [paths_dev], grid: {optim.lr: [3.5e-4, 7e-4, 1.4e-3]}}
  tune_plain40_entropic: {base: tasks/plain40.yaml, method: {name: entropic}, data.eval: [paths_dev], own_warm_start: false, grid: {optim.lr: [1e-3, 1.4e-3, 2e-3]}}
  tune_plain40_grpo: {base: tasks/plain40.yaml, method: {name: grpo}, data.eval: [paths_dev], own_warm_start: false, grid: {optim.lr: [2.5e-4, 3.5e-4, 5e-4]}}
  tune_plain40_maxrl: {base: tasks/plain40.yaml, method: {name: maxrl}, data.eval: [paths_dev], own_warm_start: false, grid: {optim.lr: [7e-4, 1e-3, 1.4e-3]}}
  tune_plain40_pkpo: {base: tasks/plain40.yaml, method: {name: pkpo}, data.eval: [paths_dev], own_warm_start: false, grid: {optim.lr: [7e-4, 1e-3, 1.4e-3, 2e-3]}}
  tune_plain40_curve: {base: tasks/plain40.yaml, method: {name: track, relative: true, target: *curve}, data.eval: [paths_dev], own_warm_start: false, grid: {optim.lr: [1e-3, 1.4e-3, 2e-3]}}
  tune_plain40_entropic_whole: {base: tasks/plain40.yaml, method: {name: entropic}, data.eval: [paths_dev], own_warm_start: false, optim.decay: 1, grid: {optim.lr: [2e-3]}}
  tune_plain40_grpo_whole: {base: tasks/plain40.yaml, method: {name: grpo}, data.eval: [paths_dev], own_warm_start: false, optim.decay: 1, grid: {optim.lr: [5e-4]}}
  tune_plain40_maxrl_whole: {base: tasks/plain40.yaml, method: {name: maxrl}, data.eval: [paths_dev], own_warm_start: false, optim.decay: 1, grid: {optim.lr: [1.4e-3]}}
  tune_plain40_pkpo_whole: {base: tasks/plain40.yaml, method: {name: pkpo}, data.eval: [paths_dev], own_warm_start: false, optim.decay: 1, grid: {optim.lr: [2e-3]}}
  tune_plain40_curve_whole: {base: tasks/plain40.yaml, method: {name: track, relative: true, target: *curve}, data.eval: [paths_dev], own_warm_start: false, optim.decay: 1, grid: {optim.lr: [2e-3]}}
  tune_long96_entropic: {base: tasks/long96.yaml, method: {name: entropic}, data.eval: [paths_dev], grid: {optim.lr: [7e-4, 1.4e-3, 2.8e-3]}}
  tune_long96_grpo: {base: tasks/long96.yaml, method: {name: grpo}, data.eval: [paths_dev], grid: {optim.lr: [7e-4, 1.4e-3, 2.8e-3]}}
  tune_long96_maxrl: {base: tasks/long96.yaml, method: {name: maxrl}, data.eval: [paths_dev], grid: {optim.lr: [7e-4, 1.4e-3, 2.8e-3]}}
  tune_long96_curve: {base: tasks/long96.yaml, method: {name: track, relative: true, target: *curve}, data.eval: [paths_dev], grid: {optim.lr: [7e-4, 1.4e-3, 2.8e-3]}}
seeds: [100, 101]
analysis: false
