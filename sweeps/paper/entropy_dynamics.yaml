# Entropy dynamics, arXiv 2602.03392: Tables 1 to 3 and Figures 1 to 7. docs/sweeps.md explains the keys.
# The settings are those of section 5.1 and appendix B, and of the authors' configs where these are silent.
# `ours` marks what no source gives.
prepare:
  train: {data: dapo_train, pass_rate: [1/16, 15/16]}  # ours: which 500 are held out, and how the rates are sampled
set:
  model: Qwen/Qwen2.5-7B-Instruct
  steps: 1000  # ours: the authors' configs allow 20 epochs
  reward: math  # ours: our grader, with our request for a boxed answer
  data: {train: train, eval: [aime24, aime25], max_prompt_tokens: 1024}
  rollout: {backend: vllm, prompts: 64, samples: 16, temperature: 1.0, max_new_tokens: 7168}
  vllm.memory_fraction: 0.7  # ours: what the trainer leaves free on an 80 GB GPU
  optim: {lr: 4e-7, updates: 1, weight_decay: 0.01}
  eval: {every: 20, temperature: 0.7, samples: 16}  # ours: 16 samples for the curves
  checkpoint.keep_optimizer: false
runs:
  7b:  # Table 1, Figures 3 to 6
    grid: &methods {method.name: [grpo, clip_b, clip_v]}  # mu is 2.5 and 8.5, from the authors' configs
    ledger: {every: 5, own_batch: true}  # S*, S_c and their covariance with the advantage
  14b:
    grid: *methods
    model: Qwen/Qwen2.5-14B-Instruct
    vllm.tensor_parallel: 2
    slurm: {gpus: 16}

  # Table 2. Ours: verl's defaults for the critic and GAE. On 8 GPUs the critic would leave vLLM too little.
  ppo: &ppo {method.name: ppo, slurm: {gpus: 16}}
  ppo_clip_b: {<<: *ppo, method.filters: [clip_b]}
  ppo_clip_v: {<<: *ppo, method.filters: [clip_v]}

  # Table 3, Figure 7
  qwen3: {grid: *methods, model: Qwen/Qwen3-4B-Base, rollout.samples: 8}
  llama: {grid: *methods, model: deepseek-ai/DeepSeek-R1-Distill-Llama-8B, rollout.samples: 8}
  # Its folder holds the model's code, which rft does not run. Give a copy in Llama's layout as --set model=DIR.
  internlm: {grid: *methods, model: internlm/internlm3-8b-instruct, rollout.samples: 8, optional: true}

  sign:  # Figure 1
    method.name: sign_mask
    grid: {method.action: [keep, mask], method.samples: [positive, negative], method.sign: [positive, negative]}
    steps: 200  # ours: these runs only show which way entropy moves
    eval: []
  # Figure 2. Ours: the ends of the ranges that a summary of the paper reports.
  clip_b: {method.name: clip_b, grid: {method.mu: [2.0, 3.0]}, eval: []}
  clip_v: {method.name: clip_v, grid: {method.mu: [7.5, 8.0]}, eval: []}

  track: {method: {name: track, advantage: maxrl}, optional: true}  # this project's method
seeds: [0]  # ours
untrained: true
eval:
  - {data: [aime24, aime25, dapo500], protocol: entropy_dynamics, vllm.memory_fraction: 0.85}
analysis: {paper: entropy_dynamics}
slurm: {gpus: 8, timeout_min: 1440}  # ours

scales:
  small:  # all ours, and not tuned
    only: [7b]
    prepare: {train: {data: gsm8k_train}}
    set:
      model: Qwen/Qwen2.5-0.5B-Instruct
      steps: 300
      data.eval: [gsm8k]
      rollout: {backend: torch, prompts: 32, max_new_tokens: 512}
      optim.lr: 1e-6
      eval: {samples: 4, limit: 256}
    seeds: [0, 1, 2]
    eval:
      - {data: [gsm8k, math500, amc23, aime24, aime25], protocol: entropy_dynamics, label: entropy_dynamics,
         max_new_tokens: 1024}
    slurm: {gpus: 1}

shapes:
  Qwen/Qwen2.5-7B-Instruct: {parameters: 7.6e9}
  Qwen/Qwen2.5-14B-Instruct: {parameters: 14.8e9}
  Qwen/Qwen3-4B-Base: {parameters: 4.0e9}
  deepseek-ai/DeepSeek-R1-Distill-Llama-8B: {parameters: 8.0e9, response_tokens: [3500, 6500]}  # it thinks at length
  internlm/internlm3-8b-instruct: {parameters: 8.8e9}
  Qwen/Qwen2.5-0.5B-Instruct: {parameters: 0.49e9, response_tokens: [200, 450]}
