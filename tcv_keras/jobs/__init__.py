"""Whole jobs: training a run, updating one, an ablation, and a corpus through Beam."""
