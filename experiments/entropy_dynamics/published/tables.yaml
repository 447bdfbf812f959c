# Published numbers, not ours. docs/analysis.md explains the keys.
sampling: {temperature: 0.7}
methods:
  base: null
  GRPO: {method.name: grpo}
  GRPO+ClipB: {method.name: clip_b}
  GRPO+ClipV: {method.name: clip_v}

tables:
  table1:
    title: Clip_B and Clip_V on Qwen2.5 (%)
    source: arXiv 2602.03392v1, Table 1
    settings: {rollout.prompts: 64, rollout.samples: 16, rollout.temperature: 1.0, optim.lr: 4.0e-7, optim.updates: 1}
    notes:
      - A question mark stands for digits missing from our copy of the paper's text.
      - The paper gives neither the number of steps and seeds nor the mu of these runs.
      - Its DAPO500 is 500 problems held out of DAPO-Math-17k; ours need not be the same 500.
  table2:
    title: Clip_B and Clip_V with PPO (%)
    source: arXiv 2602.03392v1, Table 2
    methods:
      PPO: {method.name: ppo}
      PPO+ClipB: {method.name: ppo, method.filters: [clip_b]}
      PPO+ClipV: {method.name: ppo, method.filters: [clip_v]}
    notes:
      - A question mark stands for digits missing from our copy of the paper's text.
      - The metrics are taken to be those of Table 1.
      - We have no figures for the paper's critic or GAE, so our runs take verl's defaults.
  table3:
    title: Clip_B and Clip_V on other models (%)
    source: arXiv 2602.03392v1, Table 3
    settings: {rollout.prompts: 64, rollout.samples: 8, rollout.temperature: 1.0, optim.lr: 4.0e-7, optim.updates: 1}
    notes:
      - >-
        The layout is our guess. Our copy of the text has three unlabelled columns of 11 numbers for 12 rows.
        We read the largest as DAPO500, the next as AIME 2024, and the absent row as the distilled model's base.
      - A question mark stands for digits missing from that copy.
