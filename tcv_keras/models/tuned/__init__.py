"""CCRCNN on a tuned encoder, which is the default classifier."""
