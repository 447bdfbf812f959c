# The README's figure: each contender's best of headline/tuning.yaml, on other seeds and the test set.
base: paths.yaml
set:
  data.eval: [paths_dev, paths_test]  # the dev set chooses where GRPO stops early
  eval.every: 100
runs:
  grpo: {optim.lr: 3.5e-4}
  track: {method.name: track, optim.lr: 1.4e-3}
  entropic: {method.name: entropic, optim.lr: 1.4e-3}
  maxrl: {method.name: maxrl, optim.lr: 1e-3}
  pkpo: {method.name: pkpo, optim.lr: 1e-3}
seeds: [0, 1, 2, 3, 4]
analysis: false
