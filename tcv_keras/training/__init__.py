"""What fits weights."""
