"""The one place where a stored format is brought up to date.

Files are never rewritten. What is read from an older format passes through one step for each version since, in
memory. To change a format, add its step here, which raises its version, and store a sample in `tests/released`.
"""

import json
from collections.abc import Callable
from typing import Any

import numpy as np

Stored = dict[str, Any]
Step = Callable[[Stored], Stored]


def _run_before_tuned_default(config: Stored) -> Stored:
    """Version 2 mends typos and gives an encoder its prompt, unless told not to."""
    return config | {"settings": config["settings"] | {"typos": False, "encoder_prompt": ""}}


def _with_spellings(arrays: Stored) -> Stored:
    """Format 2 has further spellings of entities, of which the first means nothing, and a tokenising rule."""
    return arrays | {
        "spelling_starts": np.arange(2, dtype=np.int32),
        "spelling_words": np.zeros(1, np.int32),
        "spelling_entities": np.zeros(1, np.int32),
        "spelling_is_name": np.zeros(1, np.uint8),
        "token_rule": np.ones(1, np.int32),
    }


def _run_before_private_vocabulary(config: Stored) -> Stored:
    """Up to version 2, a model held every training word and read mail whole, and a run did not record its plan."""
    settings = {"language": "en"} | config["settings"]
    family = "tuned" if settings["model"] == "ccrcnn" and settings["encoder"].lower() != "none" else settings["model"]
    plan = {"family": family, "reason": "it was trained so", "settings": settings}
    return config | plan | {"holds_rare_words": True, "reads_mail": False, "renames": {}, "checked": False}


def _run_before_true_model(config: Stored) -> Stored:
    """Up to version 3, every classifier with an encoder called itself "ccrcnn".

    That is true only of those that have CCRCNN's settings. The `family` says how to train a model like it today.
    """
    if config["family"] != "tuned":
        return config
    model = "ccrcnn" if "filters" in config["settings"] else "encoder"
    return config | {"family": "encoder", "settings": config["settings"] | {"model": model}}


def _run_before_paragraphs(config: Stored) -> Stored:
    """In version 3, a classifier was given only what the rules for mail took for the sender's own words."""
    return config | {"reader": "sender_text" if config["reads_mail"] else "as_given"}


def _with_own_marks(arrays: Stored) -> Stored:
    """Format 3 marks the user's own entries. Before that, a small knowledge base counted as theirs as a whole.

    It also has their things' names and codes, which the earlier formats did not keep.
    """
    is_small = len(arrays["entropies"]) - 1 <= 100_000
    return arrays | {
        "lists": ((arrays["concepts"] > 0) & is_small).astype(np.uint8),
        "listings": np.zeros(len(arrays["entropies"]), np.int16),
        "listing_text": np.frombuffer(b"{}", np.uint8),
        "if_supported": np.zeros(len(arrays["entropies"]), np.int16),
    }


# Step n takes version n to version n + 1. It is given a run's config.json, or a knowledge base's arrays by name.
RUN_STEPS: dict[int, Step] = {
    1: _run_before_tuned_default,
    2: _run_before_private_vocabulary,
    3: lambda config: _run_before_paragraphs(_run_before_true_model(config)) | {"keeps_words_of_two_texts": True},
}
KNOWLEDGE_STEPS: dict[int, Step] = {1: _with_spellings, 2: _with_own_marks}

RUN_VERSION = len(RUN_STEPS) + 1
KNOWLEDGE_VERSION = len(KNOWLEDGE_STEPS) + 1


def cosine_ccrcnn_config(config: Stored) -> Stored:
    """In version 2, the default classifier kept its linear part's factor in JSON, beside its held-out answers."""
    if held_out := json.loads(config.pop("held_out_json", "null")):
        config["linear_factor"] = held_out.get("lighter_factor")
    return config


def upgraded(stored: Stored, version: int, steps: dict[int, Step]) -> Stored:
    """What was `stored` in a `version` of a format, as the newest version would have it."""
    for number in range(version, len(steps) + 1):
        stored = steps[number](stored)
    return stored
