# Added after new.yaml's results, and left out of every claim: the three arms that collapsed, at the rate that MaxRL had.
runs:
  refrain_grpo_again: {base: tasks/refrain.yaml, method: {name: grpo}, optim.lr: 7e-4}
  refrain_track_again: {base: tasks/refrain.yaml, method: {name: track}, optim.lr: 7e-4}
  refrain_track_maxrl_again: {base: tasks/refrain.yaml, method: {name: track, advantage: maxrl}, optim.lr: 7e-4}
seeds: [0, 1, 2, 3, 4]
analysis: false
