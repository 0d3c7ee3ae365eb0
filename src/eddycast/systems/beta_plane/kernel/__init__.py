"""The CPU kernel: transforms and time steps as explicit vector code, compiled by Numba."""
