"""The one loop over a stream of rows: its delay queue, clock, metrics and model base."""
