"""The `rvtaf` and `jldcf` commands and the web UI."""
