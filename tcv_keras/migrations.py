"""The one place where a stored format is brought up to date.

Files are never rewritten. What is read from an older format passes through one step for each version since, in
memory. To change a format, add its step here, which raises its version, and store a sample in `tests/released`.
"""

from collections.abc import Callable
from typing import Any

Stored = dict[str, Any]
Step = Callable[[Stored], Stored]

# Step n takes version n to version n + 1.
RUN_STEPS: dict[int, Step] = {}  # Over a run's config.json.
KNOWLEDGE_STEPS: dict[int, Step] = {}  # Over a compiled knowledge base's arrays, by name.

RUN_VERSION = len(RUN_STEPS) + 1
KNOWLEDGE_VERSION = len(KNOWLEDGE_STEPS) + 1


def upgraded(stored: Stored, version: int, steps: dict[int, Step]) -> Stored:
    """What was `stored` in a `version` of a format, as the newest version would have it."""
    for number in range(version, len(steps) + 1):
        stored = steps[number](stored)
    return stored
