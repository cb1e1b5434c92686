import gzip

import numpy as np
import pytest
from gensim.models import KeyedVectors

from tcv_keras.encoders.vector_files import read_vectors, write_word2vec
from tcv_keras.errors import InputError

EXPECTED = [("route 66", [1, -2.5]), ("café", [0, 0.25]), ("\xa0", [3, 4])]
GLOVE = "route 66 1 -2.5\ncafé 0 2.5e-1\n\xa0 3 4\n".encode()
BINARY = b"2 2\n" + b"".join(key + np.array([1, 2], "<f4").tobytes() + b"\n" for key in (b"a ", b"b "))


def read(tmp_path, content):
    (tmp_path / "vectors").write_bytes(content)
    return [(key, vector.tolist()) for key, vector in read_vectors(tmp_path / "vectors")]


@pytest.mark.parametrize(
    "content",
    [GLOVE, gzip.compress(GLOVE), b"3 2\n" + GLOVE, b"\xef\xbb\xbf3 2\r\n" + GLOVE.replace(b"\n", b" \r\n")],
    # Named, because gzip's bytes hold the time, and parallel workers must collect the same ids.
    ids=["glove", "gzip", "word2vec", "windows"],
)
def test_text_formats(tmp_path, content):
    assert read(tmp_path, content) == EXPECTED


def test_binary_from_the_word2vec_tool(tmp_path):
    assert read(tmp_path, BINARY) == [("a", [1, 2]), ("b", [1, 2])]


def test_binary_from_gensim_over_several_blocks(tmp_path):
    model = KeyedVectors(300)
    model.add_vectors([f"é{n}" for n in range(2000)], np.random.default_rng(0).normal(size=(2000, 300)))
    model.save_word2vec_format(str(tmp_path / "v.bin.gz"), binary=True)
    keys, vectors = zip(*read_vectors(tmp_path / "v.bin.gz"), strict=True)
    assert list(keys) == model.index_to_key
    np.testing.assert_array_equal(vectors, model.vectors)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (BINARY[:-4], "cut short"),
        (GLOVE[:-3], "line 3"),
        (b"4 2\n" + GLOVE, "holds 3 vectors but its first line says 4"),
        (b"a 1 nan\n", "not finite"),
        (b"text,label\ngood,1\n", "does not hold word vectors"),
        (b"", "does not hold word vectors"),
        (b"PK\x03\x04", "zip archive"),
    ],
)
def test_refusals(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


def test_gensim_reads_what_is_written(tmp_path):
    vectors = np.random.default_rng(0).normal(size=(2, 5)).astype(np.float32)
    write_word2vec(tmp_path / "v.txt", ["new york", "café"], vectors)
    model = KeyedVectors.load_word2vec_format(str(tmp_path / "v.txt"))
    assert model.index_to_key == ["new_york", "café"]
    np.testing.assert_array_equal(model.vectors, vectors)
