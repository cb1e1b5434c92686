"""The dictionary of Backward Maximum Matching: a trie that reads an entity from its last word."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from tcv_keras.knowledge.packing import PAIR, hash_layout, owners_of

MAX_ENTITY_WORDS = 5  # This is the paper's limit. Only a list's names may be longer, and they are stored as spellings.


class Spellings(NamedTuple):
    """Further ways to write entities. Spelling 0 means nothing, and keeps the tables from being empty."""

    spelling_starts: np.ndarray
    spelling_words: np.ndarray  # Each spelling's last word comes first.
    spelling_entities: np.ndarray
    spelling_is_name: np.ndarray  # This is 1 for a name that is too long for `entity_words` to hold whole.

    @classmethod
    def of(
        cls, spelt: Sequence[np.ndarray] = (), entities: Iterable[int] = (), is_name: Iterable[bool] = ()
    ) -> "Spellings":
        return cls(
            np.cumsum([0, 1, *map(len, spelt)], dtype=np.int32),
            np.concatenate([[0], *spelt]).astype(np.int32),
            np.array([0, *entities], np.int32),
            np.array([0, *is_name], np.uint8),
        )

    def words_of(self, spelling: int) -> np.ndarray:
        return self.spelling_words[self.spelling_starts[spelling] : self.spelling_starts[spelling + 1]]

    def spelt_with(self, words: np.ndarray) -> np.ndarray:
        """Marks the spellings that need only the marked words."""
        return np.bincount(owners_of(self.spelling_starts), ~words[self.spelling_words]) == 0

    @property
    def named(self) -> np.ndarray:
        """The entities whose name is a spelling."""
        return self.spelling_entities[self.spelling_is_name > 0]


def build_trie(
    entity_words: np.ndarray, vocabulary_size: int, spellings: Spellings | None = None
) -> dict[str, np.ndarray]:
    """Builds the trie. `entity_words` [entities, 5] has word ids, the last first, padded with 0. Row 0 is no entity.

    A node that completes an entity has that entity's id. Those that complete a spelling are numbered after the
    entities, and the others after the spellings.
    """
    spellings = spellings or Spellings.of()
    entity_count = len(entity_words)
    lengths = np.concatenate([np.count_nonzero(entity_words, axis=1), np.diff(spellings.spelling_starts)])
    lengths[entity_count] = lengths[spellings.named] = 0
    node = np.zeros(len(lengths), np.int64)
    next_node = len(lengths)
    keys, children = [], []
    for level in range(max(1, lengths.max())):
        rows = np.flatnonzero(lengths > level)
        own, further = np.split(rows, [np.searchsorted(rows, entity_count)])
        words = np.append(
            entity_words[own, min(level, MAX_ENTITY_WORDS - 1)],
            spellings.spelling_words[spellings.spelling_starts[further - entity_count] + level],
        )
        edges, edge_of_row = np.unique(node[rows] * PAIR + words, return_inverse=True)
        child = np.zeros(len(edges), np.int32)
        complete = lengths[rows] == level + 1
        child[edge_of_row[complete]] = rows[complete]
        inner = np.flatnonzero(child == 0)
        child[inner] = next_node + np.arange(len(inner))
        next_node += len(inner)
        node[rows] = child[edge_of_row]
        keys.append(edges)
        children.append(child)
    roots = np.zeros(vocabulary_size, np.int32)
    roots[keys[0]] = children[0]
    # Key 0 leads nowhere, and keeps the table from being empty.
    deeper = np.concatenate([[0], *keys[1:]])
    order, buckets = hash_layout(deeper)
    return {
        "trie_roots": roots,
        "trie_keys": deeper[order],
        "trie_buckets": buckets,
        "trie_children": np.concatenate([[0], *children[1:]]).astype(np.int32)[order],
    }
