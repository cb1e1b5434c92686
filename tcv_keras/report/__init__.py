"""What a run tells its owner: the report, TensorBoard and the closing lines."""
