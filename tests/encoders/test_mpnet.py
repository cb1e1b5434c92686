"""MPNet, the default source of vectors, against the outputs of the transformers library in references/."""

import json
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from checkpoints import write_checkpoint
from numpy.testing import assert_allclose

from tcv_keras.encoders.checkpoint import Checkpoint
from tcv_keras.encoders.loading import build_encoder

CASES = json.loads((Path(__file__).parent / "references" / "mpnet.json").read_bytes())["cases"]
TEXTS, IDS = ([case[key] for case in CASES] for key in ("text", "ids"))
TOLERANCE = 5e-5


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    return Checkpoint(write_checkpoint(tmp_path_factory.mktemp("mpnet"), "mpnet", TEXTS))


def states_in_one_batch(transformer):
    """Each text's states, computed beside longer texts and so with padding."""
    ids = tf.ragged.constant(IDS)
    padded = transformer(ids.to_tensor(), tf.sequence_mask(ids.row_lengths())).numpy()
    return [states[: len(own)] for states, own in zip(padded, IDS, strict=True)]


def test_the_states_are_the_references_at_every_distance(checkpoint):
    assert max(map(len, IDS)) > 140
    for states, case in zip(states_in_one_batch(checkpoint.transformer()), CASES, strict=True):
        assert_allclose(states[case["places"]], case["states"], atol=TOLERANCE)
        assert_allclose(states.mean(0), case["mean"], atol=TOLERANCE)


@pytest.mark.parametrize(
    ("blocks", "pooled_blocks", "keys"), [(-1, 1, ["first_block_mean"]), (0, 2, ["first_block_mean", "mean"])]
)
def test_earlier_blocks_give_the_references_hidden_states(checkpoint, blocks, pooled_blocks, keys):
    transformer = checkpoint.transformer(blocks)
    transformer.pooled_blocks = pooled_blocks  # Only stored runs pool several blocks.
    found = [states.mean(0) for states in states_in_one_batch(transformer)]
    assert_allclose(found, [np.mean([case[key] for key in keys], 0) for case in CASES], atol=TOLERANCE)


def test_raw_text_gives_the_references_pieces_and_sentence_vector(checkpoint):
    assert checkpoint.pieces(TEXTS, special=True) == IDS
    vectors = build_encoder(checkpoint, 0, 128)(tf.constant(TEXTS))[:, 0]
    is_same = [
        bool(abs(found - case["mean"]).numpy().max() < TOLERANCE) for found, case in zip(vectors, CASES, strict=True)
    ]
    assert is_same == ["🙂" not in text for text in TEXTS]  # Unlike the reference, ours reads an emoji by its name.
