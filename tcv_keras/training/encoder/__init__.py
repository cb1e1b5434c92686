"""Trains the default classifier, which tunes an encoder."""
