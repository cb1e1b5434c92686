"""Labelled examples, their splits, and the public benchmarks."""
