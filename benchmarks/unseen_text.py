"""Vectors for IMDB's test reviews from raw text: a run's SavedModel beside gensim's `infer_vector`.

Each uses two threads. gensim trains PV-DBOW on the training reviews, and its vectors feed a logistic regression.
"""

from pathlib import Path

import common
import numpy as np
import tensorflow as tf
from gensim.models.doc2vec import Doc2Vec, TaggedDocument
from gensim.utils import simple_preprocess
from sklearn.linear_model import LogisticRegression

import tcv_keras
from tcv_keras.data.tasks import load_task
from tcv_keras.text.tokens import as_strings


def main() -> None:
    options = common.arguments(__doc__, run="runs/imdb", stride=5, gensim_epochs=20)
    imdb = load_task("imdb", options.data_dir)
    assert imdb.test is not None
    test = imdb.test.take(range(0, len(imdb.test), options.stride))
    truth, train_labels = (np.array([labels[0] for labels in part.labels or ()]) for part in (test, imdb.train))

    served = tf.saved_model.load(str(Path(options.run) / "saved_model" / "1"))
    _, seconds = common.on_two_threads(lambda texts: served.signatures["vector"](text=as_strings(texts)), test.texts)
    accuracy = tcv_keras.load(options.run).evaluate(test)["accuracy"]
    common.report("tcv_keras", reviews=len(test), reviews_a_second=round(len(test) / seconds), accuracy=accuracy)

    documents = [TaggedDocument(simple_preprocess(text), [index]) for index, text in enumerate(imdb.train.texts)]
    order = np.random.default_rng(0).permutation(len(documents))
    peer = Doc2Vec(
        [documents[row] for row in order], dm=0, vector_size=200, min_count=3, epochs=options.gensim_epochs, workers=2
    )
    head = LogisticRegression(max_iter=1000).fit(peer.dv.vectors, train_labels)
    vectors, seconds = common.on_two_threads(
        lambda texts: [peer.infer_vector(simple_preprocess(text)) for text in texts], test.texts
    )
    accuracy = head.score(np.concatenate(vectors), truth)
    common.report("gensim", reviews=len(test), reviews_a_second=round(len(test) / seconds), accuracy=accuracy)


if __name__ == "__main__":
    main()
