"""The members of a table model's ensemble. `defaults` lists them, and `base` has the interface."""
