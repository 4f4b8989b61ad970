"""Loads saved models, and migrates those of earlier formats."""
