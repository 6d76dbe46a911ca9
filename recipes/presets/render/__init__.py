"""A procedural renderer of rooms, close-ups and outdoor scenes with exact depth."""
