"""The one optimiser loop and its checkpoints, for any model that has a loss."""
