"""Learning from raw tables."""
