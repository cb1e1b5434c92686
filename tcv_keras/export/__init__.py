"""Artifacts that take raw text: SavedModel and TFLite."""
