"""Scores, the baseline, the report and what TensorBoard shows."""
