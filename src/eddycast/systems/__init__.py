"""The equations that eddycast can simulate."""
