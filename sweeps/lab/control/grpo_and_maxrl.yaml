# GRPO's and MaxRL's best of baselines_tuning.yaml. MaxRL is also evaluated at half the temperature.
runs:
  taught32_grpo: {base: tasks/taught32.yaml, method: {name: grpo}, optim.lr: 7e-4}
  countdown_grpo: {base: tasks/countdown.yaml, method: {name: grpo}, optim.lr: 7e-4}
  skewed32_grpo: {base: tasks/skewed32.yaml, method: {name: grpo}, optim.lr: 1.4e-3}
  dim32_grpo: {base: tasks/dim32.yaml, method: {name: grpo}, optim.lr: 7e-4}
  blind32_grpo: {base: tasks/blind32.yaml, method: {name: grpo}, optim.lr: 7e-4}
  plain40_grpo: {base: tasks/plain40.yaml, method: {name: grpo}, optim.lr: 3.5e-4}
  long96_grpo: {base: tasks/long96.yaml, method: {name: grpo}, optim.lr: 1.4e-3}
  taught32_maxrl: {base: tasks/taught32.yaml, method: {name: maxrl}, optim.lr: 1.4e-3, eval: [{data: paths_test, temperature: 0.5}]}
  countdown_maxrl: {base: tasks/countdown.yaml, method: {name: maxrl}, optim.lr: 1.4e-3, eval: [{data: countdown_test, temperature: 0.5}]}
  skewed32_maxrl: {base: tasks/skewed32.yaml, method: {name: maxrl}, optim.lr: 7e-4, eval: [{data: paths_test, temperature: 0.5}]}
  dim32_maxrl: {base: tasks/dim32.yaml, method: {name: maxrl}, optim.lr: 7e-4, eval: [{data: paths_test, temperature: 0.5}]}
  blind32_maxrl: {base: tasks/blind32.yaml, method: {name: maxrl}, optim.lr: 1.4e-3, eval: [{data: paths_test, temperature: 0.5}]}
  plain40_maxrl: {base: tasks/plain40.yaml, method: {name: maxrl}, optim.lr: 1e-3, eval: [{data: paths_test, temperature: 0.5}]}
  long96_maxrl: {base: tasks/long96.yaml, method: {name: maxrl}, optim.lr: 1.4e-3, eval: [{data: paths_test, temperature: 0.5}]}
seeds: [0, 1, 2, 3, 4]
analysis: false
