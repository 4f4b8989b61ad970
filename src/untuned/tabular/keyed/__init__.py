"""One table model for each key, all learned in one pass."""
