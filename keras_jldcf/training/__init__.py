"""Training and fine-tuning of saliency models."""
