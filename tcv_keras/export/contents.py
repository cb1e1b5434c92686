"""Says what anyone who has an export can read from it."""

from collections.abc import Mapping
from typing import Any

from tcv_keras.models.base import Classifier, TextModel
from tcv_keras.models.tuned import TunedClassifier
from tcv_keras.text.privacy import FEWEST_TEXTS


def describe_contents(model: TextModel, config: Mapping[str, Any]) -> str:
    """One line about an export of `model`, whose run has this `config`."""
    knowledge, sources = model.conceptualizer.knowledge(), config["settings"]["kb"]
    parts = []
    if own := len(knowledge.own_entities):
        parts.append(f"your own list of {own:,} things with their codes and concepts (knowledge base: {sources})")
    elif knowledge.entity_count:
        parts.append(f"the knowledge base ({sources})")
    if isinstance(model, Classifier):
        parts.append("your labels")
    if config.get("keeps_words_of_two_texts"):
        words = "the words and word pairs that several training texts have. The run is from an older version, so "
        words += "train it again if names or numbers recur in its texts"
    else:
        words = f"the {_counted_units(model)} that at least {FEWEST_TEXTS} dissimilar training texts share. "
        words += "They can also tell which everyday words and listed names the training texts use"
    return f"Anyone who has the export can read {', '.join(parts)}{', and ' if parts else ''}{words}."


def _counted_units(model: TextModel) -> str:
    words = "public words" if model.encoder else "words"
    if isinstance(model, TunedClassifier) and not (model.ngrams and model.blends_ngrams):
        return f"{words} and runs of letters" if model.traffic else words
    return (
        f"{words}, word pairs and runs of letters" if getattr(model, "characters", None) else f"{words} and word pairs"
    )
