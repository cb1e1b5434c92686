"""Taxonomies, and the integer tables compiled from them."""
