"""Slow, obvious NumPy versions of the algorithms, to compare against."""
