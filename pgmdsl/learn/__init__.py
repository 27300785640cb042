"""Learning params from data."""
