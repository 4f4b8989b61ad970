"""Speed beside the baselines. Run one with ``python -m benchmarks.NAME``."""
