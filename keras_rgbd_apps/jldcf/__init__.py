"""The `jldcf` command."""
