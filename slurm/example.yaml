# A site's settings. Copy this to slurm/NAME.yaml, edit it, and `export RFT_PROFILE=NAME`.
# A sweep's `slurm:` section goes on top. docs/sweeps.md lists the keys.
partition: gpu
account: my-project
cpus_per_task: 8
mem_gb: 400
timeout_min: 1440

# Where a node has other than 8 GPUs, or their kind must be named:
# gpus_per_node: "a100:4"

# For compute nodes with no internet: `rft sweep` downloads the models and sets before it submits.
download: true

# Shell lines that start every job. Jobs use the Python that ran `rft sweep`.
setup:
  - module load cuda
  - export HF_HUB_OFFLINE=1 WANDB_MODE=offline

# Pooling data, the analysis and smoke tests need no GPU.
analysis: {partition: cpu}
