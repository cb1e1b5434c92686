"""Trains the models. The files here are shared, except `ccrcnn.py` and the two folders, which each train one model."""
