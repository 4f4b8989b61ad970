"""Combines several forecasts of one quantity into a better one, with a range."""
