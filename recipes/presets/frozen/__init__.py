"""Depth presets on a CPU: the backbone is frozen, so its tokens are computed once and the rest trains on them."""
