# EntroPIC, arXiv 2511.15248: Tables 1 to 3, and its figures of results. docs/sweeps.md explains the keys.
# The settings are those of section 5.1 and appendix B. `ours` marks what the paper does not give, or does otherwise.
prepare:
  # Ours: true/false, multiple-choice and proof items stay in.
  train: {data: [dapo, orz, deepscaler], pass_rate: [0, 1]}
set:
  model: Qwen/Qwen3-8B-Base  # as in the authors' script; the paper first tunes it on about 10,000 examples
  steps: 2000
  reward: math  # Math-Verify, as in the paper; the request for a boxed answer is ours
  data: {train: train, eval: [aime24, aime25], max_prompt_tokens: 2048}  # ours: the sets that pick the best checkpoint
  rollout: {backend: vllm, prompts: 512, samples: 8, temperature: 0.6, max_new_tokens: 8192}
  vllm.memory_fraction: 0.7  # ours: what the trainer leaves free on an 80 GB GPU
  optim: {lr: 1e-6, updates: 1, weight_decay: 0.01}  # ours: the weight decay is verl's, which the authors use
  eval: {every: 20, temperature: 0.6, top_p: 0.95, samples: 16}  # ours: 16 samples for the curves
  checkpoint.keep_optimizer: false
eval:
  - &last
    data: [math500, amc, aime24, aime25, olympiadbench, omni_math]
    protocol: entropic
    vllm.memory_fraction: 0.85
  - {<<: *last, checkpoint: best}  # as Table 1 does. It flatters the two sets that chose the checkpoint.
runs:
  # Table 1, Figures 6 and 12. The baselines' constants are ours, from their own sources.
  on_policy: {grid: {method.name: [grpo, nsr, aec, entropic, clip_cov, dmmpt]}}
  kl_cov: {method.name: kl_cov, optim.updates: 4}  # ours: with one update its penalty has no gradient
  # Table 2, Figure 9
  off_policy_grpo: {optim.updates: 4}
  off_policy_p: &p {optim.updates: 4, method: {name: entropic, ki: 0}}
  off_policy_pi: &pi {optim.updates: 4, method: {name: entropic, integrate: update}}  # as the authors' code
  # Table 3, Figure 10
  hot_grpo: {rollout.temperature: 1.0}
  hot_entropic: {rollout.temperature: 1.0, method: {name: entropic, target: 0.3}}

  mask:  # Figure 2
    method.name: group_mask
    grid: {method.probability: [high, low], method.samples: [positive, negative]}
    steps: 100  # ours
    eval: []
  # Figures 4 and 5. Ours: the targets, and the length.
  hold: {method.name: entropic, grid: {method.target: [0.05, 0.2, 0.4]}, steps: 500, eval: []}
  hold_off_policy_p: {<<: *p, steps: 500, eval: []}
  hold_off_policy_pi: {<<: *pi, steps: 500, eval: []}
  # Figure 7. Ours: it starts about where the paper's GRPO begins to lose entropy.
  plug_and_play: {method: {name: entropic, start: 1000}, eval: []}

  nemotron:  # the table in the authors' README. They give no settings, so all of these are ours.
    grid: {method.name: [entropic]}
    model: nvidia/OpenReasoning-Nemotron-1.5B
    steps: 500
    data.train: dapo
    rollout: {prompts: 128, max_new_tokens: 16384}
    method: {target: 1, relative: true}  # it holds the entropy that the model starts with
    eval:
      - &long {<<: *last, data: [math500, amc, aime24, aime25, olympiadbench], label: entropic, max_new_tokens: 32768}
      # GPQA is gated, and LiveCodeBench needs bubblewrap.
      - {<<: *long, data: [gpqa, livecodebench], label: beyond_maths, optional: true}

  track: {method: {name: track, advantage: maxrl}, optional: true}  # this project's method
seeds: [0]  # ours
untrained: true
analysis: {paper: entropic}
slurm: {gpus: 64, timeout_min: 1440}  # as in the paper; 8 GPUs of 80 GB have the memory

scales:
  small:  # all ours, and not tuned
    only: [on_policy_grpo, on_policy_nsr, on_policy_aec, on_policy_entropic]
    prepare: {train: {data: gsm8k_train}}
    set:
      model: Qwen/Qwen2.5-0.5B-Instruct
      steps: 300
      data.eval: [math500]
      rollout: {backend: torch, prompts: 48, max_new_tokens: 512}
      eval: {samples: 4, limit: 256}
    runs: {plug_and_play: {method.start: 150}}
    seeds: [0, 1, 2]
    eval:
      - &short {<<: *last, data: [gsm8k, math500, amc23, aime24, aime25], label: entropic, max_new_tokens: 1024}
      - {<<: *short, checkpoint: best}
    slurm: {gpus: 1}
  smoke:  # the largest downloads are left out
    prepare: {train: {data: dapo}}
    eval:
      - &fewer {<<: *last, data: [math500, amc23, aime24, aime25, olympiadbench]}
      - {<<: *fewer, checkpoint: best}
    runs: {plug_and_play: {method.start: 2}, nemotron: {eval: [*fewer]}}

shapes:
  Qwen/Qwen3-8B-Base: {parameters: 8.2e9}
  nvidia/OpenReasoning-Nemotron-1.5B: {parameters: 1.5e9, response_tokens: [8000, 15000]}  # it thinks at length
  Qwen/Qwen2.5-0.5B-Instruct: {parameters: 0.49e9, response_tokens: [200, 450]}
