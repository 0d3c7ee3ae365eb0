"""One module per command, each holding a function of its own name."""
