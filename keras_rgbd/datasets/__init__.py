"""Locating a dataset's files: tables, list files, pairing by stem, and splits. No Keras import."""
