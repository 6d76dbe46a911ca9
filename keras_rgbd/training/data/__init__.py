"""The training input pipeline: validation of the files, augmentation and batching."""
