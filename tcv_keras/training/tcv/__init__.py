"""Trains Text Concept Vector, and the heads on top of it."""
