"""The papers' tables and figures. Run one with ``python -m experiments.NAME``."""
