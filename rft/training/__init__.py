"""Training. Read `trainer.py` for one step, `update.py` for its gradient and `loop.py` for a whole run."""
