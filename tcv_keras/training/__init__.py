"""Recipes, fitting, metrics and the run folder."""
