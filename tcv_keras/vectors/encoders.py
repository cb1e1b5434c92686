"""Builds an `Encoder` from a Hugging Face model."""

import json

import numpy as np

from tcv_keras.errors import InputError
from tcv_keras.knowledge.arrays import PAIR, hash_layout, pack_strings
from tcv_keras.layers.encoder import Encoder
from tcv_keras.layers.indexing import longest_list
from tcv_keras.layers.pieces import BytePairs, WordPieces
from tcv_keras.vectors.checkpoint import Checkpoint


def build_encoder(
    checkpoint: Checkpoint, blocks: int, pooled_blocks: int, max_length: int, tunable: bool = False
) -> Encoder:
    transformer = checkpoint.transformer(blocks, pooled_blocks)
    marks = checkpoint.pieces(["a"], special=True)[0]
    return Encoder(_pieces(checkpoint), transformer, (marks[0], marks[-1]), max_length, tunable, checkpoint.revision)


def _pieces(checkpoint: Checkpoint) -> WordPieces | BytePairs:
    stored = json.loads((checkpoint.folder / "tokenizer.json").read_bytes())
    model, ids = stored["model"], stored["model"]["vocab"]
    if model.get("continuing_subword_prefix") == "##":
        lower_case = bool((stored["normalizer"] or {}).get("lowercase"))
        return WordPieces(pack_strings(sorted(ids, key=ids.get)), model["unk_token"], lower_case)
    if "merges" not in model or (stored["pre_tokenizer"] or {}).get("type") != "ByteLevel":
        raise InputError(f"{checkpoint.name} has neither BERT's tokeniser nor RoBERTa's. Choose another --encoder.")
    # The vocabulary spells a printable byte as itself, and the others as the characters from 256 up.
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    stand_ins = iter(range(256, 512))
    byte_ids = np.array([ids[chr(byte if byte in printable else next(stand_ins))] for byte in range(256)], np.int32)
    pairs = [merge.split(" ") if isinstance(merge, str) else merge for merge in model["merges"]]
    keys = np.array([0, *(ids[left] * PAIR + ids[right] for left, right in pairs)])
    merged = np.array([0, *(ids[left + right] for left, right in pairs)], np.int32)
    order, buckets = hash_layout(keys)
    return BytePairs(byte_ids, keys[order], buckets, order.astype(np.int32), merged[order], longest_list(buckets))
