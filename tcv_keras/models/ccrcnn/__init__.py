"""The papers' CCRCNN, on one vector for each word."""
