"""Sweeps: a file (file.py) becomes runs (expand.py), then jobs (stages.py), which local.py or slurm.py starts."""
