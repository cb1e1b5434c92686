"""The dictionary of Backward Maximum Matching: a trie that reads an entity from its last word."""

import numpy as np

from tcv_keras.knowledge.arrays import PAIR, hash_layout

MAX_ENTITY_WORDS = 5


def build_trie(entity_words: np.ndarray, vocabulary_size: int) -> dict[str, np.ndarray]:
    """entity_words [entities, 5] holds word ids, the last word first, padded with 0. Row 0 is no entity.

    A node that completes an entity has that entity's id. Other nodes are numbered after the entities.
    """
    lengths = np.count_nonzero(entity_words, axis=1)
    node = np.zeros(len(entity_words), np.int64)
    next_node = len(entity_words)
    keys, children = [], []
    for level in range(MAX_ENTITY_WORDS):
        rows = np.flatnonzero(lengths > level)
        edges, edge_of_row = np.unique(node[rows] * PAIR + entity_words[rows, level], return_inverse=True)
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
