"""Defaults that the recipes share with the compiler, the layers and the splits."""

TYPICAL_CONCEPTS = 15
TOP_CONCEPTS = 10
UNAMBIGUOUS_PERCENT = 30
LONGEST_NAME = 32  # Tokens. Each is a step of the matching graph.
UNITS = ("words", "phrases", "concepts")  # What a text is made of.
OTHER_WORDS = "other_words"  # A unit too: a word that is no part of an entity.
NEAREST_WORDNET = "wordnet-nearest"
DEV_SHARE = 0.1
