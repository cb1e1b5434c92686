"""The package's version, which a run records."""

__version__ = "0.4.0"
