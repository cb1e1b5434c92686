"""Says what can be read from an export, for its owner to know before publishing it."""

from collections.abc import Mapping
from typing import Any

from tcv_keras.models.classifier import Classifier
from tcv_keras.models.text_model import TextModel


def describe_contents(model: TextModel, config: Mapping[str, Any]) -> str:
    """One line about an export of `model`, whose run has this `config`."""
    knowledge, sources = model.conceptualizer.knowledge(), config["settings"]["kb"]
    parts = []
    if own := len(knowledge.own_entities):
        parts.append(f"your own list of {own:,} things with their concepts (knowledge base: {sources})")
    elif knowledge.entity_count:
        parts.append(f"the knowledge base ({sources})")
    if isinstance(model, Classifier):
        parts.append("your labels")
    words = "the words and word pairs that several training texts have"
    if config.get("holds_rare_words"):
        words += ". The run is from an older version, so train it again if names or numbers recur in its texts"
    return f"Anyone who has the export can read {', '.join(parts)}{', and ' if parts else ''}{words}."
