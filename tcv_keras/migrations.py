"""The one place where a stored format is brought up to date.

Files are never rewritten. What is read from an older format passes through one step for each version since, in
memory. To change a format, add its step here, which raises its version, and store a sample in `tests/released`.
"""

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


# Step n takes version n to version n + 1.
RUN_STEPS: dict[int, Step] = {1: _run_before_tuned_default}  # Over a run's config.json.
KNOWLEDGE_STEPS: dict[int, Step] = {1: _with_spellings}  # Over a compiled knowledge base's arrays, by name.

RUN_VERSION = len(RUN_STEPS) + 1
KNOWLEDGE_VERSION = len(KNOWLEDGE_STEPS) + 1


def upgraded(stored: Stored, version: int, steps: dict[int, Step]) -> Stored:
    """What was `stored` in a `version` of a format, as the newest version would have it."""
    for number in range(version, len(steps) + 1):
        stored = steps[number](stored)
    return stored
