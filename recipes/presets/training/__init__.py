"""Training on JAX: a teacher on measured and rendered depth, then the presets on its labels."""
