"""Reading and writing users' files. Nothing here imports Keras."""
