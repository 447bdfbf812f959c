"""Storage: the run folder, its checkpoints and the wandb mirror."""
