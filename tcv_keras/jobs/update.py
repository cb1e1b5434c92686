"""From a finished run to one that has another knowledge base, without training."""

import dataclasses
import itertools
import logging
import shutil
from pathlib import Path
from typing import Any

from tcv_keras.errors import InputError
from tcv_keras.inference.predictor import score
from tcv_keras.jobs.train import save_model
from tcv_keras.knowledge.columns import ColumnFlags
from tcv_keras.knowledge.sources import compiled_folder, source_checksums
from tcv_keras.knowledge.store import KnowledgeBase
from tcv_keras.models.base import TextModel
from tcv_keras.models.ccrcnn.model import CCRCNN
from tcv_keras.models.ccrcnn.swapping import with_knowledge
from tcv_keras.models.metrics import decide
from tcv_keras.plan import Recipe
from tcv_keras.runs import run as run_folder
from tcv_keras.runs.draft import drafting, refuse_as_update
from tcv_keras.runs.held_out import HeldOut
from tcv_keras.stored.older_runs import held_out_of
from tcv_keras.text.tokens import RULE

_LOG = logging.getLogger(__name__)
_METRICS_THAT_STAY_TRUE = ("rows", "learned_rows", "training_seconds", "training_cpu_seconds")

_SHOWN = 10


def update_run(
    run: Path, model: TextModel, kb: str, out: Path, columns: ColumnFlags, data_dir: Path | None, overwrite: bool
) -> None:
    """Writes the new run to `out`. Its metrics say what changed, and have none of the old model's scores."""
    refuse_as_update(out, run, overwrite)
    model = _updatable(run, model)
    config, metrics = (run_folder.read_run(run, name) for name in (run_folder.CONFIG, run_folder.METRICS))
    named = {flag: column for flag, column in columns._asdict().items() if column}
    recipe = Recipe.from_json(config["settings"] | named | {"kb": kb, "shuffle_kb": False})
    folder = compiled_folder(kb, data_dir, recipe.typical_concepts, ColumnFlags.of(recipe))
    knowledge = KnowledgeBase.open(folder)
    if knowledge.rule != RULE:
        raise InputError(f"{folder} was compiled by an older tcv_keras. Give --kb its sources instead.")
    if not knowledge.concept_count:
        raise InputError("This model needs concepts. To do without them, train again with --kb=none.")

    updated, dev = with_knowledge(model, knowledge, recipe), run_folder.read_dev(run)
    former = model.conceptualizer.knowledge()
    update: dict[str, Any] = changes(former, updated.conceptualizer.knowledge())
    if update["removed"]["count"] > former.entity_count / 2:
        _LOG.warning(
            "Most of what the model knew is gone. --kb replaces %s, so name every source.", config["settings"]["kb"]
        )
    comparison, held_out = _compared(model, updated, held_out_of(run, model))
    checksums = config["checksums"] | {"kb": source_checksums(folder)}
    config |= {"settings": dataclasses.asdict(recipe), "checksums": checksums}
    with drafting(out, config, overwrite) as draft:
        for name in (run_folder.DEV, run_folder.SEEN):
            shutil.copyfile(run / name, draft.folder / name)
        held_out.write(draft.folder)
        kept = {name: value for name, value in metrics.items() if name in _METRICS_THAT_STAY_TRUE}
        kept |= {"saved_model": save_model(updated, draft, config, dev), "update": update | comparison}
        draft.finish(kept, max(run_folder.saved_model_versions(run / run_folder.SAVED_MODEL), default=0))


def _compared(old: CCRCNN, new: CCRCNN, held_out: HeldOut) -> tuple[dict[str, Any], HeldOut]:
    """How the two models differ on the held-out texts, and the record of those texts for the new model.

    A text that was learned has its recorded answer replaced only where the update makes the model wrong about it.
    """
    before, after = (score(model, held_out.examples) for model in (old, new))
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
    if is_replaced.any():
        outputs[is_replaced], familiarity[is_replaced] = after.outputs[is_replaced], after.familiarity[is_replaced]
    return comparison, dataclasses.replace(held_out, outputs=outputs, familiarity=familiarity)


def _updatable(run: Path, model: TextModel) -> CCRCNN:
    if model.conceptualizer.rule != RULE:
        raise InputError(f"{run} is too old to update: it reads texts by an earlier rule. Train it again, once.")
    if not isinstance(model, CCRCNN):
        raise InputError(f"{run} is a Text Concept Vector model, which learns a vector a concept. Train it again.")
    if model.concept_vectors is None:
        raise InputError(f"{run} was trained without a knowledge base, so it cannot use one. Train it again with --kb.")
    return model


def changes(old: KnowledgeBase, new: KnowledgeBase) -> dict[str, Any]:
    """The `count` and the first `names` of the entities added, moved and removed, and of the new concepts."""
    before, after = _concepts_by_entity(old), _concepts_by_entity(new)
    found = {
        "added": after.keys() - before.keys(),
        "moved": {name for name in after.keys() & before.keys() if after[name] != before[name]},
        "removed": before.keys() - after.keys(),
        "new_concepts": set(new.concept_names) - set(old.concept_names),
    }
    return {kind: {"count": len(names), "names": sorted(names)[:_SHOWN]} for kind, names in found.items()}


def _concepts_by_entity(knowledge: KnowledgeBase) -> dict[str, frozenset[str]]:
    names = [knowledge.concept_names[concept] for concept in knowledge.concepts.tolist()]
    spans = itertools.pairwise(knowledge.concept_starts[1:].tolist())
    return {knowledge.entity_name(entity): frozenset(names[start:end]) for entity, (start, end) in enumerate(spans, 1)}
