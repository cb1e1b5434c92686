"""Short model-labelled phrases that teach a sentiment model what negation does.

Reviews often negate praise, and seldom negate blame. A model that learns from them alone takes any "not" for blame.
"""

import itertools
import random
from collections.abc import Sequence

from tcv_keras.data.examples import Examples

_CLASS_NAMES = (("negative", "positive"), ("neg", "pos"), ("bad", "good"))
_WORDS = (
    "awful annoying bland clumsy confusing disappointing lazy messy poor rude slow stupid tedious ugly unpleasant weak",
    "charming delightful enjoyable excellent fresh friendly great helpful impressive lovely nice pleasant strong "
    "satisfying useful wonderful",
)
# Each negated frame has a plain twin, so that the negation is all that tells them apart.
_FRAMES = (
    ("not {}", "very {}"),
    ("never {}", "always {}"),
    ("it isn't {}", "it is {}"),
    ("it was not {} at all", "it was {} all along"),
    ("there is nothing {} about it", "there is something {} about it"),
    ("it never feels {}", "it often feels {}"),
    ("not a single {} thing", "one {} thing after another"),
    ("anything but {}", "nothing but {}"),
)
_SHARE = 0.1  # The phrases number at most this share of the training texts.


def negated_phrases(labels: Sequence[str], training_rows: int) -> Examples:
    """Phrases for two classes with names such as negative and positive, and none for any other classes."""
    by_name = {label.casefold(): label for label in labels}
    names = next((pair for pair in _CLASS_NAMES if by_name.keys() == set(pair)), None)
    if names is None:
        return Examples([], [])
    twins = [
        [(negated.format(word), by_name[names[1 - side]]), (plain.format(word), by_name[names[side]])]
        for (negated, plain), side in itertools.product(_FRAMES, (0, 1))
        for word in _WORDS[side].split()
    ]
    chosen = random.Random(0).sample(twins, min(len(twins), round(_SHARE * training_rows / 2)))
    rows = list(itertools.chain(*chosen))
    return Examples([text for text, _ in rows], [(label,) for _, label in rows])
