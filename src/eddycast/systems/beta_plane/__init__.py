"""Stochastically forced turbulence on a doubly periodic beta-plane."""
