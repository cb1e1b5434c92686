"""Skip-gram on IMDB's 50,000 reviews beside gensim's fastest mode: words a second, and word similarity.

Both get the same tokens and vocabulary, 200 dimensions, window 3, 5 negatives a pair, subsampling at 0.001 and
two workers. Each is timed from its corpus file on disk to trained vectors, after counting its vocabulary.
"""

# ruff: noqa: E402
import tempfile
from pathlib import Path

from tcv_keras.process.threads import each_op_on_one_thread
from tcv_keras.startup import tune_for_skip_gram

tune_for_skip_gram()  # As `tcv train` does, before TensorFlow is imported.

import common
import keras
import numpy as np
from gensim.models import KeyedVectors, Word2Vec
from gensim.test.utils import datapath

from tcv_keras.data.tasks import load_task
from tcv_keras.knowledge.sources import load_knowledge_base
from tcv_keras.layers.conceptualizer import Conceptualizer
from tcv_keras.layers.units import Units
from tcv_keras.plan.tcv import TextVectorSettings
from tcv_keras.text.tokens import normal_forms
from tcv_keras.training.progress import TrainingProgress
from tcv_keras.training.tcv.corpus import write_corpus
from tcv_keras.training.tcv.passes import Passes
from tcv_keras.training.tcv.text_vectors import conceptualize_chunks

_SIMILARITY_SETS = {"wordsim353": "wordsim353.tsv", "simlex999": "simlex999.txt"}


def report(name: str, vectors: KeyedVectors, words: int, seconds: float) -> None:
    spearman = {key: float(vectors.evaluate_word_pairs(datapath(file))[1][0]) for key, file in _SIMILARITY_SETS.items()}
    common.report(name, seconds=seconds, words_a_second=round(words / seconds), **spearman)


@each_op_on_one_thread()  # As `tcv train --workers=2` does.
def main(folder: Path) -> None:
    options = common.arguments(__doc__, epochs=5, seed=0)
    imdb = load_task("imdb", options.data_dir)
    texts = [*imdb.train.texts, *(imdb.test or imdb.train.take([])).texts]
    lines = folder / "corpus.txt"
    lines.write_text("\n".join(normal_forms(texts)), encoding="utf-8")
    recipe = TextVectorSettings(skip_gram_epochs=options.epochs, workers=2, seed=options.seed)

    peer = Word2Vec(vector_size=recipe.dimensions, window=recipe.window, sg=1, workers=2, seed=options.seed)
    peer.build_vocab(corpus_file=str(lines))
    total = peer.corpus_total_words
    _, seconds = common.timed(lambda: peer.train(corpus_file=str(lines), total_words=total, epochs=options.epochs))
    report("gensim", peer.wv, total * options.epochs, seconds)

    knowledge = load_knowledge_base("none").with_words(peer.wv.index_to_key)
    corpus = write_corpus(texts, conceptualize_chunks(Conceptualizer(knowledge)).batch, folder)
    ids = [0, *(index for index, word in enumerate(knowledge.words) if word in peer.wv)]
    units, order = Units.of(["words"], np.array(ids))
    counts = np.array([0, *(peer.wv.get_vecattr(knowledge.words[index], "count") for index in ids[1:])])[order]
    keras.utils.set_random_seed(options.seed)
    passes = Passes(corpus, units, counts, recipe, TrainingProgress())
    _, seconds = common.timed(passes.train_concepts)
    ours = KeyedVectors(recipe.dimensions)
    ours.add_vectors(units.names(knowledge.words, [])[1:], passes.layer.inputs.numpy()[1:])
    report("tcv_keras", ours, total * options.epochs, seconds)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
