"""Keras text models that look their words up in an isA knowledge base."""

__version__ = "0.1.0"
