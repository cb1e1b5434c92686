"""Artifacts that take raw text: a SavedModel, a TFLite file and a web page."""
