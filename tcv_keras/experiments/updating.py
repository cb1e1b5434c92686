"""From a finished run to one that has another knowledge base, without training."""

import dataclasses
import logging
import shutil
from pathlib import Path
from typing import Any

from tcv_keras.errors import InputError
from tcv_keras.evaluation.scoring import score
from tcv_keras.experiments.keeping import save_model
from tcv_keras.files.atomic import write_json
from tcv_keras.knowledge.changes import changes
from tcv_keras.knowledge.columns import ColumnFlags
from tcv_keras.knowledge.sources import compiled_folder, source_checksums
from tcv_keras.knowledge.store import KnowledgeBase
from tcv_keras.models.ccrcnn import CCRCNN
from tcv_keras.models.text_model import TextModel
from tcv_keras.recipes import Recipe
from tcv_keras.runs import run_folder
from tcv_keras.text.tokens import RULE
from tcv_keras.training.swapping import with_knowledge

_LOG = logging.getLogger(__name__)


def update_run(
    run: Path, model: TextModel, kb: str, out: Path, columns: ColumnFlags, data_dir: Path | None, overwrite: bool
) -> None:
    """Writes the new run to `out`. Its metrics are those of training, with what changed under `update`."""
    run_folder.refuse_as_update(out, run, overwrite)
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
    update["dev"] = None  # A model made from the names of its classes has no development texts.
    if "dev" in metrics:
        before, after = (score(each, dev).metrics()["accuracy"] for each in (model, updated))
        learned = model.held_out is not None
        update["dev"] = {"examples": len(dev), "learned": learned, "accuracy_before": before, "accuracy_after": after}
    checksums = config["checksums"] | {"kb": source_checksums(folder)}
    config |= {"settings": dataclasses.asdict(recipe), "checksums": checksums}
    with run_folder.working_folder(out, config, overwrite) as work:
        for name in (run_folder.DEV, run_folder.SEEN):
            shutil.copyfile(run / name, work / name)
        served = save_model(updated, work, dev)
        write_json(work / run_folder.METRICS, metrics | {"saved_model": served, "update": update})


def _updatable(run: Path, model: TextModel) -> CCRCNN:
    if model.conceptualizer.rule != RULE:
        raise InputError(f"{run} is too old to update: it reads texts by an earlier rule. Train it again, once.")
    if not isinstance(model, CCRCNN):
        raise InputError(f"{run} is a Text Concept Vector model, which learns a vector a concept. Train it again.")
    if model.concept_vectors is None:
        raise InputError(f"{run} was trained without a knowledge base, so it cannot use one. Train it again with --kb.")
    return model
