"""Gives texts the vectors of an encoder that has learned none of them, so that it treats old and new texts alike."""

from collections.abc import Sequence

import numpy as np

from tcv_keras.export.forms import file_content
from tcv_keras.export.lite_engine import LiteEngine
from tcv_keras.files.cache import cached_arrays
from tcv_keras.inference.engine import Engine
from tcv_keras.inference.verdicts import NO_THRESHOLD
from tcv_keras.plan.defaults import MULTILINGUAL_ENCODER, PAIR_ENCODER, PINNED_REVISIONS
from tcv_keras.startup import load_tensorflow
from tcv_keras.text.language import ENGLISH, find_language
from tcv_keras.version import __version__

_MOST_PIECES = 128


def untuned_engine(encoder: str | None, texts: Sequence[str]) -> Engine:
    """Without an `encoder`, the language of the `texts` chooses one. Its TFLite file is cached."""
    name = encoder or (PAIR_ENCODER if find_language(texts) == ENGLISH else MULTILINGUAL_ENCODER)
    if name not in PINNED_REVISIONS:  # Any other model may change under its name.
        return _built(name)

    def content() -> dict[str, np.ndarray]:
        engine = _built(name)
        assert isinstance(engine, LiteEngine)
        return {"content": np.frombuffer(engine.content, np.uint8)}

    return LiteEngine(cached_arrays(["untuned", PINNED_REVISIONS[name], __version__], content)["content"].tobytes())


def _built(name: str) -> Engine:
    load_tensorflow()
    from tcv_keras.encoders.checkpoint import Checkpoint
    from tcv_keras.encoders.loading import build_encoder
    from tcv_keras.export.conversion import can_convert, convert
    from tcv_keras.inference.predictor import Predictor
    from tcv_keras.knowledge.sources import load_knowledge_base
    from tcv_keras.layers.conceptualizer import Conceptualizer
    from tcv_keras.models.untuned import UntunedEncoder

    encoder = build_encoder(Checkpoint(name), 0, _MOST_PIECES)
    model = UntunedEncoder(Conceptualizer(load_knowledge_base("none")), encoder)
    return LiteEngine(file_content(convert(model), NO_THRESHOLD, None, {})) if can_convert(model) else Predictor(model)
