"""The files of the few-label benchmarks, under --data_dir. models/README.md says how they were drawn."""

import random
import re
from collections.abc import Iterable

SETS = {
    "banking77": ("banking77/train_10shot.csv", "banking77/test.csv"),
    "clinc150": ("clinc150/train_10shot.csv", "clinc150/test.csv"),
    "ohsumed": ("ohsumed/train_400.csv", "ohsumed/test.csv"),
    **{name: (f"few/{name}_train.csv", f"few/{name}_test.csv") for name in ("trec", "ag", "mr")},
}
OUT_OF_SCOPE = "clinc150/out_of_scope_test.csv"


def with_typo(texts: Iterable[str]) -> list[str]:
    """Each text without one letter, drawn at random, of its longest word."""
    rng, mistyped = random.Random(0), []
    for text in texts:
        word = max(re.finditer(r"[^\W\d_]+", text), key=lambda found: len(found[0]))
        at = rng.randrange(*word.span())
        mistyped.append(text[:at] + text[at + 1 :])
    return mistyped
