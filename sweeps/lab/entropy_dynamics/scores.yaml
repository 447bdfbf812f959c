base: ../countdown.yaml
runs:
  grpo: {ledger: {every: 3, own_batch: true}}  # for Figures 3 and 5
  clip_b: {method: {name: clip_b, mu: 2}}
  clip_v: {method: {name: clip_v, mu: 4.5}}
seeds: [0, 1, 2, 3, 4]
analysis: false
