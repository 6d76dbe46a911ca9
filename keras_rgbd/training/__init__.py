"""Training that both models share: settings, devices, the loop, checkpoints and reports."""
