"""Settings for conceptualizing, which the compiler, the layers and the flags share."""

TYPICAL_CONCEPTS = 15
TOP_CONCEPTS = 10
UNAMBIGUOUS_PERCENT = 30
UNITS = ("words", "phrases", "concepts")  # What a text can be made of.
