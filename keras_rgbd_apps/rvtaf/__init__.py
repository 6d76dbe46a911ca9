"""The `rvtaf` command."""
