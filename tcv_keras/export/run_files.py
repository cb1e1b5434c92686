"""The three files of a new run's model: the Keras file, the SavedModel, and the TFLite file that answers for it."""

import logging
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tensorflow.lite.python.convert_phase import ConverterError

from tcv_keras.data.examples import Examples
from tcv_keras.data.held_out import HeldOut
from tcv_keras.export.checking import QUANTISED, Disagreement, check_rows, compare, file_runner
from tcv_keras.export.contents import describe_contents
from tcv_keras.export.conversion import can_convert, convert
from tcv_keras.export.flatbuffer import Flatbuffer
from tcv_keras.export.forms import file_content
from tcv_keras.export.lite_engine import LiteEngine
from tcv_keras.export.saved_model import write_checked
from tcv_keras.files.writing import staged, write_json
from tcv_keras.inference.declining import choose_threshold, closest_threshold
from tcv_keras.inference.engine import Engine
from tcv_keras.inference.predictor import Predictor
from tcv_keras.inference.verdicts import NO_THRESHOLD
from tcv_keras.models.base import Classifier, TextModel
from tcv_keras.runs.draft import Draft, identity
from tcv_keras.runs.older_runs import publishable
from tcv_keras.runs.own_files import recorded_exports
from tcv_keras.runs.run import EXPORTS, FAST_FILE, MODEL, SAVED_MODEL

_LOG = logging.getLogger(__name__)
_CHECKED_TEXTS = 40


def shipped_engine(model: TextModel, dev: Examples) -> Engine:
    """LiteRT with the model's TFLite file. It is Keras if the model can be no such file, or not a faithful one."""
    predictor = Predictor(model)
    if not can_convert(model):
        return predictor
    try:
        engine = LiteEngine(file_content(convert(model), NO_THRESHOLD, None, {}))
        compare(predictor, NO_THRESHOLD, [file_runner(engine)], check_rows(dev, _CHECKED_TEXTS), QUANTISED)
    except (Disagreement, ConverterError, RuntimeError) as error:  # None of these is worth losing a trained model for.
        fault = "changes its answers too much" if isinstance(error, Disagreement) else "does not run in LiteRT"
        _LOG.warning("This model's TFLite file %s, so the run answers with TensorFlow.", fault)
        return predictor
    return engine


def save_model(
    model: TextModel,
    engine: Engine,
    draft: Draft,
    config: Mapping[str, Any],
    dev: Examples,
    held_out: HeldOut | None,
    replaced: Path,
) -> dict[str, Any]:
    """Puts the files into a new run, and returns their part of its metrics. The `engine` is `shipped_engine`'s.

    If the SavedModel of the `replaced` run declines texts, so does this one, because a server will switch to it.
    """
    with staged(draft.folder / MODEL) as file:
        model.save(file)
    served, threshold, unfamiliar_only = recorded_exports(replaced).get(SAVED_MODEL, {}), NO_THRESHOLD, NO_THRESHOLD
    if isinstance(model, Classifier) and held_out is not None:
        threshold = closest_threshold(model.task, held_out, served.get("threshold"), served.get("min_precision"))
        unfamiliar_only = choose_threshold(model.task, held_out, None, None)
    if threshold:
        write_json(draft.folder / EXPORTS, {SAVED_MODEL: served})
    exported, checked = publishable(model, config), dev.take(range(min(len(dev), _CHECKED_TEXTS)))
    check = write_checked(exported, draft.unnumbered_saved_model, checked, threshold)
    carries = describe_contents(exported, config)
    files = {"saved_model": {"size_mb": check.size_mb, "latency_ms": check.latency_ms, "carries": carries}}
    if not isinstance(engine, LiteEngine):
        return files
    origin = {"run": identity(dict(config)), "reader": config["reader"]}
    content = file_content(Flatbuffer(engine.content), unfamiliar_only, None, origin)
    with staged(draft.folder / FAST_FILE) as file:
        file.write_bytes(content)
    return files | {"tflite": {"size_mb": round(len(content) / 1e6, 2), "crc32": zlib.crc32(content)}}
