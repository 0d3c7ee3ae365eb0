"""Learned dynamics: architectures, their losses and their files."""
