"""Files to and from labelled trajectories; atomic writes; resumable runs."""
