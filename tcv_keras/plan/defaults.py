"""The default models, and the numbers that the settings share with the compiler, the layers and the splits."""

DEFAULT_ENCODER = "intfloat/e5-small-v2"
NAMES_ENCODER = "sentence-transformers/all-MiniLM-L12-v2"  # Without tuning, it is far better than the default encoder.
PAIR_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
LARGE_ENCODER = "sentence-transformers/all-mpnet-base-v2"
MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
# A publisher can change a model under its name, so each of these is fixed to one commit.
PINNED_REVISIONS = {
    DEFAULT_ENCODER: "ffb93f3bd4047442299a41ebb6fa998a38507c52",
    NAMES_ENCODER: "a50ef00143b4d5391434df20ae11632588ac25be",
    PAIR_ENCODER: "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    LARGE_ENCODER: "e8c3b32edf5434bc2275fc9bab85f82640a19130",
    MULTILINGUAL_ENCODER: "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
}

TYPICAL_CONCEPTS = 15
TOP_CONCEPTS = 10
UNAMBIGUOUS_PERCENT = 30
LONGEST_NAME = 32  # An entity has at most this many tokens, because each is a step of the matching graph.
UNITS = ("words", "phrases", "concepts")  # These are the kinds of unit that a text is made of.
OTHER_WORDS = "other_words"  # This further kind of unit is a word that is part of no entity.
NEAREST_WORDNET = "wordnet-nearest"
PUBLIC_SOURCES = ("wordnet", NEAREST_WORDNET, "hearst")
DEV_SHARE = 0.1
