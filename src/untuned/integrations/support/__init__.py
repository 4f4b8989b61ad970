"""What the adapters are built from. Nothing here is public."""
