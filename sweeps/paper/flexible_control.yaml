# Flexible entropy control, arXiv 2602.09782: Tables 1 and 2, and its figures of results. docs/sweeps.md explains the keys.
# The settings are those of section 5.1 and appendices C and D. `ours` marks what the paper does not give.
prepare:
  train: {data: dapo}
set:
  model: Qwen/Qwen2.5-Math-7B
  steps: 400
  reward: math  # ours: our grader, with our request for a boxed answer
  data: {train: train, eval: [aime24, amc], max_prompt_tokens: 1024}  # ours, after Figure 8
  # Ours: 3,072 tokens. The paper's 4,096 is this model's whole context, which must hold the prompt too.
  rollout: {backend: vllm, prompts: 512, samples: 8, temperature: 1.0, max_new_tokens: 3072}
  vllm.memory_fraction: 0.7  # ours: what the trainer leaves free on an 80 GB GPU
  # Ours: 16 updates. The paper gives no mini-batch size, and with one update no clip acts.
  optim: {lr: 1e-6, weight_decay: 0.1, grad_clip: 1.0, updates: 16}
  eval: {every: 20, samples: 32}  # ours, for the curves
  checkpoint.keep_optimizer: false
eval:
  - &maths
    data: [aime24, aime25, amc, math500, gsm8k, olympiadbench]  # amc is ours: the paper's also has 2024
    protocol: flexible_control
    label: flexible_control
    max_new_tokens: 3072  # ours, as in training
    vllm.memory_fraction: 0.85
runs:
  math_7b:  # Tables 1 and 2. The baselines' constants are ours: docs/methods.md has them.
    grid: &methods {method.name: [grpo, clip_higher, clip_lower, entropy_bonus, clip_cov, sapo, gspo, id, did, od]}
  7b:
    grid: *methods
    model: Qwen/Qwen2.5-7B
    rollout.max_new_tokens: 8192
    eval: [&long {<<: *maths, max_new_tokens: 8192}]
  phi4:  # from the paper's later version, whose settings we lack. GPQA is gated, and LiveCodeBench needs bubblewrap.
    optional: true
    grid: *methods
    model: microsoft/phi-4
    rollout.max_new_tokens: 8192
    vllm.tensor_parallel: 2
    slurm: {gpus: 16}
    eval: [*long, {<<: *long, data: [mmlu_redux, gpqa]}, {<<: *long, data: [livecodebench]}]
  prose: {method.phase_two: prose, grid: {method.name: [id, did]}}  # phase II as the text has it, not the formula

  # Figure 2. Ours: the mask, and the length.
  region: {method.name: region_clip, grid: {method.region: [e1, e2, e3, e4]}, steps: 200, eval: []}
  # Figures 6 and 10
  alone: {grid: {method.name: [dynamic_upper, dynamic_lower]}, eval: []}
  # Figure 9. Ours: that the schedule is ID's.
  phases: {method.name: id, grid: {method.phase_ratio: [0.3, 0.4, 0.5, 0.6]}, steps: 200, eval: []}
  constant:  # Figure 13. Ours: 0.28.
    method: {upper_slope: 0, upper_intercept: 0.28, lower_slope: 0, lower_intercept: 0.28}
    grid: {method.name: [id, did, od]}
    eval: []

  track: {method: {name: track, advantage: maxrl}, optional: true}  # this project's method
seeds: [0]  # ours
untrained: true
analysis: {paper: flexible_control}
slurm: {gpus: 8, timeout_min: 1440}

scales:
  small:  # all ours, and not tuned
    only: [math_7b_grpo, math_7b_clip_higher, math_7b_id, math_7b_did, math_7b_od]
    prepare: {train: {data: gsm8k_train}}
    set:
      model: Qwen/Qwen2.5-0.5B-Instruct
      steps: 120
      data.eval: [gsm8k]
      rollout: {backend: torch, prompts: 96, max_new_tokens: 512}
      eval: {every: 10, samples: 8, limit: 128}
    seeds: [0, 1, 2]
    eval: [{<<: *maths, data: [gsm8k, math500, amc23, aime24, aime25], max_new_tokens: 1024}]
    slurm: {gpus: 1}
  smoke:
    set: {data.eval: [aime24, amc23]}
    eval: &with_amc23 [{<<: *maths, data: [aime24, aime25, amc23, math500, gsm8k, olympiadbench]}]
    runs: {7b: {eval: *with_amc23}}

shapes:
  Qwen/Qwen2.5-Math-7B: {parameters: 7.6e9}
  Qwen/Qwen2.5-7B: {parameters: 7.6e9}
  microsoft/phi-4: {parameters: 14.7e9}
  Qwen/Qwen2.5-0.5B-Instruct: {parameters: 0.49e9, response_tokens: [200, 450]}
