"""Reads files and pipes into batches of columns, and writes predictions."""
