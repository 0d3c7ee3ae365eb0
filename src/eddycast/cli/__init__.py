"""Arguments, progress and exit codes. Nothing here imports JAX before a command runs."""
