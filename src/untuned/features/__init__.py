"""Turns parsed rows into the feature vectors that members read."""
