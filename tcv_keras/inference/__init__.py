"""Applying a model: answers, explanations, declining to answer, and review."""
