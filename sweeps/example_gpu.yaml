# Two models, each with resources of its own: rft sweep sweeps/example_gpu.yaml --dry-run
set:
  steps: 400
  data: {train: dapo, eval: [aime24]}
  rollout: {backend: vllm, prompts: 64, samples: 16, max_new_tokens: 8192}
  vllm.memory_fraction: 0.7
  checkpoint.keep_optimizer: false
runs:
  7b:
    model: Qwen/Qwen2.5-7B-Instruct
  14b:
    model: Qwen/Qwen2.5-14B-Instruct
    vllm.tensor_parallel: 2
    slurm: {gpus: 16}
seeds: [0, 1, 2]
eval:
  - {data: [aime24, aime25], samples: 32}
slurm: {gpus: 8, timeout_min: 1440}

# For the dry run, where the models have not been downloaded.
shapes:
  Qwen/Qwen2.5-7B-Instruct: {parameters: 7.6e9}
  Qwen/Qwen2.5-14B-Instruct: {parameters: 14.8e9}
