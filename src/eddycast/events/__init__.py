"""Regimes and the events that change them."""
