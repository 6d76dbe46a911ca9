"""The recipe that makes the shipped presets, from public sources to preset files."""
