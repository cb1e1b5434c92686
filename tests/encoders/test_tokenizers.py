"""The encoders' tokenisers in the graph, held to the `tokenizers` library."""

import unicodedata

import pytest
import tensorflow as tf
from bare_training import TEXTS
from checkpoints import write_checkpoint
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tcv_keras.encoders.byte_pairs import BytePairTokenizer
from tcv_keras.encoders.checkpoint import Checkpoint
from tcv_keras.encoders.loading import build_encoder
from tcv_keras.text.emoji import emoji_readings

# The library and Python follow different versions of Unicode, so characters whose category has changed are left out.
SETTLED = st.characters(codec="utf-8", exclude_categories=["Cn"]).filter(
    lambda each: unicodedata.ucd_3_2_0.category(each) == unicodedata.category(each)
)
PARTS = [
    "working",
    "My",
    "ing",
    "É",
    " ",
    "  ",
    "\n",
    "\u00a0",
    "\u200b",
    "'s",
    "'ll",
    "'",
    "-",
    "12",
    "🙂",
    "東",
    "ก",
    "か",
    "ﬁ",
]


@pytest.fixture(scope="module", params=["bert", "roberta", "xlm-roberta"])
def reader(request, tmp_path_factory):
    checkpoint = Checkpoint(write_checkpoint(tmp_path_factory.mktemp(request.param), request.param, TEXTS))
    encoder = build_encoder(checkpoint, 0, 128)
    encoder.read = tf.function(encoder.read, [tf.TensorSpec([None], tf.string)], autograph=False)
    return checkpoint.tokenizer, encoder


def pieces_of(encoder, texts):
    ids, present, _, _ = encoder.read(tf.constant(texts))
    return [row[mask].tolist() for row, mask in zip(ids.numpy(), present.numpy(), strict=True)]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.lists(st.sampled_from(PARTS) | SETTLED, max_size=12).map("".join), min_size=1, max_size=3))
@example(["not\u00a0working", "é" * 60, "a" * 100, "a" * 101 + " my", "aaaaaaa tttt", "", " "])
def test_the_graph_cuts_any_text_as_the_library_does(reader, texts):
    tokenizer, encoder = reader
    readings = {} if isinstance(encoder.pieces, BytePairTokenizer) else str.maketrans(emoji_readings())
    spelt_out = [text.translate(readings) for text in texts]
    assert pieces_of(encoder, texts) == [list(each.ids) for each in tokenizer.encode_batch(spelt_out)]


@pytest.mark.parametrize("reader", ["bert", "xlm-roberta"], indirect=True)
def test_an_emoji_without_a_piece_is_read_by_its_name(reader):
    names = {
        "no👎": "no thumbs down sign",
        "👍🏾👍": "thumbs up sign thumbs up sign",
        "❤️": "heavy black heart",
        "⭐!": "white medium star !",
        "🇩🇪": "de",
    }
    assert pieces_of(reader[1], list(names)) == pieces_of(reader[1], list(names.values()))


def test_unspaced_text_is_read_as_far_as_the_model_has_room(reader):
    tokenizer, encoder = reader
    text = "working," * 40
    (found,), (expected,) = pieces_of(encoder, [text]), tokenizer.encode_batch([text])
    assert len(found) == min(len(expected.ids), encoder.transformer.positions) > 60
    assert found[:-1] == list(expected.ids)[: len(found) - 1]
