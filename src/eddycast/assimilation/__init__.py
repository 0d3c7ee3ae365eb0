"""State-space models, filters, smoothers and the deep Markov model."""
