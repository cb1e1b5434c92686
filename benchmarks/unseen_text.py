"""Vectors for IMDB's test reviews from raw text: a run's SavedModel beside gensim, fastText and model2vec.

`--run` takes several runs, separated by commas. Each program gets two threads, and learns from the training reviews.
gensim trains PV-DBOW, and its vectors feed a logistic regression. fastText trains its classifier with word pairs, and
gives its hidden vector. It holds Python's lock, so a second thread gains it nothing. model2vec runs if `--model2vec` or
`MODEL2VEC_PYTHON` names a Python that has it: see `model2vec_peer.py`.
"""

import functools
import json
import os
import random
import subprocess
import tempfile
from pathlib import Path

import common
import fasttext
import numpy as np
import tensorflow as tf
from gensim.models.doc2vec import Doc2Vec, TaggedDocument
from gensim.utils import simple_preprocess
from sklearn.linear_model import LogisticRegression

import tcv_keras
from tcv_keras.data.examples import Examples
from tcv_keras.data.tasks import load_task
from tcv_keras.process.threads import each_op_on_one_thread
from tcv_keras.text.tokens import as_strings

Result = tuple[float, float]  # Seconds for the test texts, and accuracy.


def labels(part: Examples) -> list[str]:
    return [own[0] for own in part.labels or ()]


def ours(run: Path, test: Examples, folder: Path) -> Result:
    model = tcv_keras.load(run)
    # The run's own SavedModel has the graph of the code that trained it, which may be older.
    vector = tf.saved_model.load(str(model.export(folder / run.name, "saved_model")["path"])).signatures["vector"]
    _, seconds = common.on_two_threads(lambda texts: vector(text=as_strings(texts)), test.texts)
    return seconds, model.evaluate(test)["accuracy"]


def gensim(train: Examples, test: Examples, epochs: int) -> Result:
    documents = [TaggedDocument(simple_preprocess(text), [index]) for index, text in enumerate(train.texts)]
    peer = Doc2Vec(documents, dm=0, vector_size=200, min_count=3, epochs=epochs, workers=2)
    head = LogisticRegression(max_iter=1000).fit(peer.dv.vectors, labels(train))
    vectors, seconds = common.on_two_threads(
        lambda texts: [peer.infer_vector(simple_preprocess(text)) for text in texts], test.texts
    )
    return seconds, head.score(np.concatenate(vectors), labels(test))


def fast_text(train: Examples, test: Examples, folder: Path) -> Result:
    def line(text: str) -> str:
        return " ".join(simple_preprocess(text))

    for name, part in (("train", train), ("test", test)):
        lines = (f"__label__{label} {line(text)}\n" for text, label in zip(part.texts, labels(part), strict=True))
        (folder / name).write_text("".join(lines), encoding="utf-8")
    peer = fasttext.train_supervised(str(folder / "train"), wordNgrams=2, epoch=10, lr=0.5, thread=2, verbose=0)
    _, seconds = common.on_two_threads(lambda texts: [peer.get_sentence_vector(line(t)) for t in texts], test.texts)
    return seconds, peer.test(str(folder / "test"))[1]


def model2vec(train: Examples, test: Examples, python: str) -> Result:
    parts = json.dumps([[list(part.texts), labels(part)] for part in (train, test)])
    printed = subprocess.check_output([python, Path(__file__).with_name("model2vec_peer.py")], input=parts, text=True)
    seconds, accuracy = json.loads(printed)
    return seconds, accuracy


@each_op_on_one_thread()
def main(folder: Path) -> None:
    options = common.arguments(
        __doc__, run="runs/imdb", stride=5, gensim_epochs=20, model2vec=os.environ.get("MODEL2VEC_PYTHON", "")
    )
    imdb = load_task("imdb", options.data_dir)
    assert imdb.test is not None
    train = imdb.train.take(random.Random(0).sample(range(len(imdb.train)), len(imdb.train)))
    test = imdb.test.take(range(0, len(imdb.test), options.stride))
    runs = map(Path, options.run.split(","))
    trials = {f"tcv_keras {run.name}": functools.partial(ours, run, test, folder) for run in runs} | {
        "gensim": lambda: gensim(train, test, options.gensim_epochs),
        "fastText": lambda: fast_text(train, test, folder),
    }
    if options.model2vec:
        trials["model2vec"] = lambda: model2vec(train, test, options.model2vec)
    for name, trial in trials.items():
        seconds, accuracy = trial()
        common.report(name, reviews=len(test), reviews_a_second=round(len(test) / seconds), accuracy=accuracy)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
