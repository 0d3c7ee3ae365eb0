"""Forecast scores and long-run statistics, with their sampling floors."""
