"""Benchmark tasks, users' files and input pipelines."""
