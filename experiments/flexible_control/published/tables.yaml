# Published numbers, not ours. docs/analysis.md explains the keys.
sampling: {temperature: 0.7, top_p: 0.8, top_k: 20}
methods:
  GRPO: {method.name: grpo}
  Clip-Higher: {method.name: clip_higher}
  Clip-Lower: {method.name: clip_lower}
  Ent-Reg: {method.name: entropy_bonus}
  Clip-Cov: {method.name: clip_cov}
  SAPO*: {method.name: sapo}
  GSPO: {method.name: gspo}
  ID: {method.name: id}
  DID: {method.name: did}
  OD: {method.name: od}

tables:
  table1:
    title: ID, DID and OD against the baselines (%)
    source: arXiv 2602.09782v1, Table 1
    settings:
      steps: 400
      rollout.prompts: 512
      rollout.samples: 8
      rollout.temperature: 1.0
      optim.lr: 1.0e-6
      optim.weight_decay: 0.1
    notes:
      - The paper gives no seeds, no mini-batch size and no baseline's constants but GRPO's.
      - We found no explanation of the asterisk on SAPO.
      - Its AMC covers 2022 to 2024. Our amc covers 2022 and 2023, unless amc=FILE stands in for it.
      - A later version adds Phi-4, GPQA-Diamond, LiveCodeBench and MMLU-Redux. We do not have those numbers.
  table2:
    title: time for 400 steps on 8 H100 GPUs
    source: arXiv 2602.09782v1, Table 2
    notes:
      - Days are converted to hours.
