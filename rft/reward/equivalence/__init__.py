"""Whether an answer equals a gold. It can run for ever, so only a worker process imports this."""
