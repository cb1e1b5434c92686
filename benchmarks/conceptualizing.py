"""How fast knowledge bases open, and conceptualize IMDB's test reviews from raw text to senses on two threads."""

from collections.abc import Sequence
from pathlib import Path

import common

from tcv_keras.data.tasks import load_task
from tcv_keras.knowledge.sources import compiled_folder
from tcv_keras.knowledge.store import KnowledgeBase
from tcv_keras.layers.conceptualizer import Conceptualizer
from tcv_keras.training.tcv.text_vectors import conceptualize_chunks


def measure(source: str, folder: Path, texts: Sequence[str]) -> None:
    knowledge, to_open = common.timed(lambda: KnowledgeBase.open(folder))
    conceptualizer, to_load = common.timed(lambda: Conceptualizer(knowledge))
    _, seconds = common.on_two_threads(conceptualize_chunks(conceptualizer).batch, texts)
    speed = round(sum(len(text.split()) for text in texts) / seconds)
    common.report(source, seconds_to_open=to_open, seconds_into_a_layer=to_load, words_a_second=speed)


if __name__ == "__main__":
    options = common.arguments(__doc__, kbs="wordnet", stride=5)
    reviews = load_task("imdb", options.data_dir).test
    assert reviews is not None
    for name in options.kbs.split(","):
        measure(name, compiled_folder(name, options.data_dir), reviews.texts[:: options.stride])
