"""Makes a run that has another knowledge base from a finished one, without training."""

import dataclasses
import logging
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tcv_keras.data.held_out import HeldOut
from tcv_keras.errors import InputError, option
from tcv_keras.export.run_files import save_model, shipped_engine
from tcv_keras.inference.engine import Engine, Scored
from tcv_keras.inference.predictor import Predictor
from tcv_keras.jobs.source import Source
from tcv_keras.knowledge.sources import source_checksums
from tcv_keras.knowledge.store import KnowledgeBase
from tcv_keras.layers.batch_runner import BatchRunner
from tcv_keras.models.base import Classifier, TextModel
from tcv_keras.models.ccrcnn import CCRCNN
from tcv_keras.models.tuned import TunedClassifier
from tcv_keras.models.vocabulary import without_rare_words
from tcv_keras.plan.settings import KnowledgeSettings
from tcv_keras.runs.draft import drafting, refuse_as_update
from tcv_keras.runs.own_files import recorded_exports
from tcv_keras.runs.run import SAVED_MODEL, Run, saved_model_versions
from tcv_keras.scoring.metrics import decide
from tcv_keras.text.tokens import RULE
from tcv_keras.training.swapping import with_knowledge

_LOG = logging.getLogger(__name__)
_METRICS_THAT_STAY_TRUE = ("rows", "learned_rows", "training_seconds", "training_cpu_seconds")
_SHOWN_NAMES = 10


def update_run(
    run: Run, engine: Engine, model: TextModel, given: Mapping[str, str], source: Source, out: Path, overwrite: bool
) -> None:
    """Writes the new run to `out`. Its metrics say what changed, and have none of the old model's scores.

    `given` has the new `kb` and any of its columns, and `source` says where and how its files are read.
    """
    refuse_as_update(out, run.folder, overwrite)
    model = _updatable(run.folder, model)
    settings = KnowledgeSettings.of({**run.config["settings"], **given, "shuffle_kb": False})
    folder = source.knowledge_folder(settings)
    knowledge = KnowledgeBase.open(folder)
    if knowledge.rule != RULE:
        raise InputError(f"{folder} was compiled by an older tcv_keras. Give {option('kb')} its sources instead.")
    if not knowledge.concept_count:
        raise InputError(f"This model needs concepts. To do without them, train again with {option('kb', 'none')}.")

    updated, former = with_knowledge(model, knowledge, settings), model.conceptualizer.knowledge()
    if run.config["settings"].get("common_words"):
        updated = without_rare_words(updated)
    changes = _changes(former, updated.conceptualizer.knowledge())
    if changes["removed"]["count"] > former.entity_count / 2:
        message = "Most of what the model knew is gone. %s replaces %s, so name every source."
        _LOG.warning(message, option("kb"), run.config["settings"]["kb"])
    # The update keeps the run's held-out answers, so it must answer with the same kind of engine as gave those.
    new_engine = Predictor(updated) if isinstance(engine, Predictor) else shipped_engine(updated, run.dev())
    comparison, held_out = _compared(model, updated, (engine, new_engine), run.held_out(engine))
    checksums = run.config["checksums"] | {"kb": source_checksums(folder)}
    config = run.config | {"settings": run.config["settings"] | vars(settings), "checksums": checksums}
    with drafting(out, config, overwrite) as draft:
        draft.keep_texts(run.dev(), run.learned(), held_out, run.seen())
        metrics = {name: value for name, value in run.metrics.items() if name in _METRICS_THAT_STAY_TRUE}
        saved = save_model(updated, new_engine, draft, config, run.dev(), held_out, run.folder)
        metrics |= saved | {"update": changes | comparison}
        draft.finish(metrics, after_version=max(saved_model_versions(run.folder / SAVED_MODEL), default=0))


def export_again(old: Run, out: Path, export: Callable[..., object]) -> None:
    """Gives the updated run in `out` the other exports of the `old` one. A failure does not stop the rest."""
    failures = []
    for name, arguments in recorded_exports(old.folder).items():
        if name != SAVED_MODEL:
            _LOG.info("Exporting %s again.", name)
            try:
                export(out / name, **arguments)
            except InputError as error:
                failures.append(f"{name}: {error}")
    if failures:
        raise InputError(f"{out} is updated, but use `tcv export` on it for what failed. {' '.join(failures)}")


def _compared(
    old: TextModel, new: Classifier, engines: Sequence[Engine], held_out: HeldOut
) -> tuple[dict[str, Any], HeldOut]:
    """How the two models differ on the held-out texts, and the record of those texts for the new model.

    A right answer to a text that the model has learned proves nothing. Such a text therefore keeps the answer that it
    got while it was held out, unless the update makes the model wrong about it.
    """
    if not held_out:  # A model from the classes' names alone has no labelled texts.
        return {"answers": {"texts": 0, "changed": 0}, "dev": None, "test": None}, held_out
    rows = np.flatnonzero(_is_affected(old, new, held_out.examples.texts))
    before, after = (_rescored(engine, held_out, rows) for engine in engines)
    old_labels, new_labels = (decide(each.outputs, new.multi_label) for each in (before, after))
    is_changed = (old_labels != new_labels).any(axis=1)
    comparison: dict[str, Any] = {"answers": {"texts": len(held_out), "changed": int(is_changed.sum())}}
    for part, is_in_part in (("dev", ~held_out.is_test), ("test", held_out.is_test)):
        rows = is_in_part & ~held_out.is_learned
        accuracies = {
            f"accuracy_{when}": float((labels == after.truth).all(axis=1)[rows].mean())
            for when, labels in (("before", old_labels), ("after", new_labels))
            if rows.any()
        }
        comparison[part] = {"examples": int(rows.sum())} | accuracies if accuracies else None
    is_replaced = ~held_out.is_learned | (is_changed & (new_labels != after.truth).any(axis=1))
    outputs, familiarity = held_out.outputs.copy(), held_out.familiarity.copy()
    outputs[is_replaced], familiarity[is_replaced] = after.outputs[is_replaced], after.familiarity[is_replaced]
    return comparison, dataclasses.replace(held_out, outputs=outputs, familiarity=familiarity)


def _is_affected(old: TextModel, new: TextModel, texts: Sequence[str]) -> np.ndarray:
    """Marks the texts whose answer may have changed. That spares an encoder the others, which are nearly all."""
    if not (isinstance(old, TunedClassifier) and isinstance(new, TunedClassifier)):
        return np.ones(len(texts), bool)
    before, after = (BatchRunner(model, model.digest)(texts) for model in (old, new))
    return ~np.isclose(before, after, rtol=0, atol=1e-4).all(axis=1)


def _rescored(engine: Engine, held_out: HeldOut, rows: np.ndarray) -> Scored:
    """The recorded answers, with the engine's own for these `rows`."""
    outputs, familiarity = held_out.outputs.copy(), held_out.familiarity.copy()
    if len(rows):
        found = engine.score(held_out.examples.take(rows))
        outputs[rows], familiarity[rows] = found.outputs, found.familiarity
    return Scored(engine.task, held_out.examples, outputs, familiarity)


def _updatable(run: Path, model: TextModel) -> CCRCNN | TunedClassifier:
    if model.conceptualizer.rule != RULE:
        raise InputError(f"{run} is too old to update: it reads texts by an earlier rule. Train it again, once.")
    if not isinstance(model, CCRCNN | TunedClassifier):
        raise InputError(
            f"{run} is a Text Concept Vector model, which cannot take another knowledge base. Train it again."
        )
    if not model.conceptualizer.concept_count:
        raise InputError(f"{run} was trained without a knowledge base. Train it again with {option('kb')}.")
    return model


def _changes(old: KnowledgeBase, new: KnowledgeBase) -> dict[str, Any]:
    """The `count` and the first `names` of the entities added, moved and removed, and of the new concepts."""
    ids: dict[str, int] = {}
    before, after = (_entities(each, ids) for each in (old, new))
    found = {
        "added": {new.entity_name(after[key][0]) for key in after.keys() - before.keys()},
        "moved": {
            new.entity_name(at)
            for key, (at, concepts) in after.items()
            if before.get(key, (0, concepts))[1] != concepts
        },
        "removed": {old.entity_name(before[key][0]) for key in before.keys() - after.keys()},
        "new_concepts": set(new.concept_names) - set(old.concept_names),
    }
    return {kind: {"count": len(names), "names": sorted(names)[:_SHOWN_NAMES]} for kind, names in found.items()}


def _entities(knowledge: KnowledgeBase, ids: dict[str, int]) -> dict[object, tuple[int, int]]:
    """For each entity's name, its number and a hash of its concepts. Knowledge bases that share the `ids` compare."""
    words, concepts = (
        np.array([ids.setdefault(name, len(ids)) for name in names])
        for names in (knowledge.words, knowledge.concept_names)
    )
    names: list[object] = list(map(bytes, words[knowledge.entity_words]))
    for entity in knowledge.spellings.named.tolist():  # These names are too long for `entity_words`.
        names[entity] = knowledge.entity_name(entity)
    factors = np.random.default_rng(0).integers(2**40, size=len(ids))
    hashes = np.add.reduceat(factors[concepts[knowledge.concepts]], knowledge.concept_starts[1:-1]).tolist()
    return dict(zip(names[1:], enumerate(hashes, 1), strict=True))
