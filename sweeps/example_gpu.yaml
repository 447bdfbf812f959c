# Two models, each with resources of its own: rft sweep sweeps/example_gpu.yaml --dry-run
set:
  steps: 400
  data: {train: dapo, eval: [aime24]}
  rollout: {backend: vllm, prompts: 64, samples: 16, max_new_tokens: 8192}
  vllm.memory_fraction: 0.7
runs:
  7b:
    model: Qwen/Qwen2.5-7B-Instruct
  14b:
    model: Qwen/Qwen2.5-14B-Instruct
    vllm.tensor_parallel: 2
    slurm: {nodes: 2}
seeds: [0, 1, 2]
eval:
  - {data: [aime24, aime25], samples: 32}
slurm: {gpus_per_node: 8, timeout_min: 1440}

# For the memory estimate, where the models have not been downloaded.
shapes:
  Qwen/Qwen2.5-7B-Instruct:
    {vocab_size: 152064, hidden_size: 3584, intermediate_size: 18944, num_hidden_layers: 28,
     num_attention_heads: 28, num_key_value_heads: 4}
  Qwen/Qwen2.5-14B-Instruct:
    {vocab_size: 152064, hidden_size: 5120, intermediate_size: 13824, num_hidden_layers: 48,
     num_attention_heads: 40, num_key_value_heads: 8}
