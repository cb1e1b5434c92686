"""The papers' settings for conceptualizing, which the compiler, the layer and the flags share."""

TYPICAL_CONCEPTS = 15
TOP_CONCEPTS = 10
UNAMBIGUOUS_PERCENT = 30
