"""How scores relate to a numeric target or to classes."""
