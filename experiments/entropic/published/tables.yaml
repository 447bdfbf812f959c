# Published numbers, not ours. docs/analysis.md explains the keys.
sampling: {temperature: 0.6, top_p: 0.95}
settings: {steps: 2000, rollout.prompts: 512, rollout.samples: 8, rollout.max_new_tokens: 8192, optim.lr: 1.0e-6}
methods:
  Initial: null
  GRPO: {method.name: grpo}
  NSR: {method.name: nsr}
  AEC: {method.name: aec}
  EntroPIC: {method.name: entropic}
  EntroPIC(P): {method.name: entropic, method.ki: 0}
  EntroPIC(PI): {method.name: entropic, method.ki: 0.01}

tables:
  table1:
    title: EntroPIC on-policy (%)
    source: arXiv 2511.15248v1, Table 1, as given in the README of github.com/yk7333/EntroPIC
    requires: {optim.updates: 1, rollout.temperature: 0.6}
    notes:
      - Each method is shown at its best checkpoint. Baselines that became unstable are absent.
      - The paper does not give the baselines' constants.
      - &start The initial model is Qwen3-8B-Base after supervised tuning on about 10,000 examples.
      - &sets >-
        We read the paper's MATH as MATH-500, and its AMC as amc, the 83 problems of 2022 and 2023: all but one of its
        pass@32 scores are shares of 83, to within 0.1.
        Overall is the mean of the six sets.
  table2:
    title: EntroPIC off-policy, four updates a rollout (%)
    source: arXiv 2511.15248v1, Table 2, as given in the README of github.com/yk7333/EntroPIC
    requires: {optim.updates: 4, rollout.temperature: 0.6}
    notes: [*start, *sets]
  table3:
    title: EntroPIC trained at temperature 1.0 (%)
    source: arXiv 2511.15248v1, Table 3, as given in the README of github.com/yk7333/EntroPIC
    requires: {optim.updates: 1, rollout.temperature: 1.0}
    notes:
      - *start
      - *sets
      - EntroPIC's overall avg@N is printed as 57.8, while its six cells average 57.45.
  nemotron:
    title: EntroPIC on OpenReasoning-Nemotron-1.5B (%)
    source: the README of github.com/yk7333/EntroPIC, after version 1 of the paper
    notes:
      - We found no settings for this run, nor its N, so no run of ours is set beside it.
