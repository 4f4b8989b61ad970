"""Column types, value parsing and level spellings: what a value means, in every interface."""
