"""Reads the normalising rules that a SentencePiece model carries. The `tokenizers` library can only apply them."""

import base64
from collections.abc import Callable

import numpy as np

_VALUE, _LABEL = 2**31 - 1, 2**31 + 255  # Bits of a node.


def character_map(precompiled: str) -> Callable[[str], str]:
    """What becomes of one character. The rules are a double-array trie over UTF-8, and then the strings it leads to."""
    content = base64.b64decode(precompiled)
    end = 4 + int.from_bytes(content[:4], "little")
    nodes, strings = np.frombuffer(content[4:end], "<u4").tolist(), content[end:]

    def children(place: int) -> int:
        return place ^ (nodes[place] >> 10 << ((nodes[place] & 512) >> 6))

    def normalise(character: str) -> str:
        place = 0
        for byte in character.encode():
            place = children(place) ^ byte
            if not byte or nodes[place] & _LABEL != byte:
                return character
        if not nodes[place] & 256:
            return character
        start = nodes[children(place)] & _VALUE
        return strings[start : strings.index(0, start)].decode()

    return normalise
