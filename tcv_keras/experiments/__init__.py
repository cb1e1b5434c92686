"""Whole runs: a request, its folds and seeds, and ablations."""
