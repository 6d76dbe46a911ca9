"""What both commands share: argument parsing, job planning and exit codes."""
