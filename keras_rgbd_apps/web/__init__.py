"""The local web UI that `jldcf app` serves."""
