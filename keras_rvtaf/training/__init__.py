"""Training and fine-tuning of depth models."""
