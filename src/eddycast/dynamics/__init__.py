"""The interface that solvers and emulators share, their random keys, and batched rollout."""
