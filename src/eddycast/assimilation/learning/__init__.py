"""Learn the unknown parts of a state-space model from observations alone."""
