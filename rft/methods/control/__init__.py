"""Entropy control in three separate pieces: a target, a controller that turns the error into alpha,
and an actuator through which alpha acts on the loss. A positive alpha lowers entropy.
"""
