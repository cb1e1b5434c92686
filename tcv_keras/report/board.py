"""What TensorBoard shows: curves, hyperparameters, the confusion matrix and the concept vectors."""

import contextlib
import io
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from matplotlib.figure import Figure
from tensorboard.plugins import projector
from tensorboard.plugins.hparams import api as hparams

from tcv_keras.layers.ancestors import concept_scores
from tcv_keras.models.base import TextModel

_LEADING_SETTINGS = ("data", "recipe", "kb", "seed", "fold")
_MOST_CLASSES, _NAME_END = 30, 12
_PROJECTED_CONCEPTS = 3000


class Board:
    """Writes one trial's events."""

    def __init__(self, folder: Path) -> None:
        self._writer = tf.summary.create_file_writer(str(folder))

    def scalars(self, step: int, values: Mapping[str, Any], prefix: str = "") -> None:
        """Writes the values that are floats. `dev_loss` appears as `dev/loss`."""
        with self._writer.as_default(step):
            for name, value in values.items():
                if isinstance(value, float):
                    tf.summary.scalar((prefix + name).replace("_", "/", 1), value)
        self._writer.flush()

    def hyperparameters(self, values: Mapping[str, Any], metrics: Sequence[str]) -> None:
        """TensorBoard opens on the first five settings by the alphabet, so a prefix puts the lesser ones last."""
        settings = {
            name if name in _LEADING_SETTINGS else f"setting/{name}": str(value) if isinstance(value, tuple) else value
            for name, value in values.items()
        }
        with self._writer.as_default():
            hparams.hparams_config(list(map(hparams.HParam, settings)), list(map(hparams.Metric, metrics)))
            hparams.hparams(settings)
        self._writer.flush()

    def result(self, result: Mapping[str, Any]) -> None:
        """Writes a trial's metrics as the report has them, and a classifier's confusion matrix."""
        last, details = len(result["history"]), result.get("details", {})
        self.scalars(last, result.get("test", {}), "test_")
        # The curves under dev/ are of the network alone, so the whole model's scores have a name of their own.
        self.scalars(last, result.get("dev", {}), "report_dev_")
        if "confusion" in details:
            self._confusion(last, np.array(details["confusion"]), details["labels"])

    def _confusion(self, step: int, counts: np.ndarray, labels: Sequence[str]) -> None:
        shown = np.sort(np.argsort(-counts.sum(axis=1), kind="stable")[:_MOST_CLASSES])
        counts, names = counts[np.ix_(shown, shown)], [_shortened(labels[index]) for index in shown]
        figure = Figure(figsize=(3.5 + len(names) / 2.5,) * 2, layout="constrained")
        title = "Test data" if len(names) == len(labels) else f"Test data: the {len(names)} largest classes"
        axes = figure.add_subplot(xlabel="Predicted", ylabel="True", title=title)
        axes.imshow(counts, cmap="Blues")
        axes.set_xticks(range(len(names)), names, rotation=45, ha="right", parse_math=False)
        axes.set_yticks(range(len(names)), names, parse_math=False)
        for row, column in np.argwhere(counts):
            colour = "white" if counts[row, column] > counts.max() / 2 else "black"
            axes.text(column, row, str(counts[row, column]), ha="center", va="center", color=colour, in_layout=False)
        png = io.BytesIO()
        with warnings.catch_warnings(action="ignore"):  # Matplotlib warns of each character that its font lacks.
            figure.savefig(png, format="png")
        with self._writer.as_default(step):
            tf.summary.image("test/confusion_matrix", tf.io.decode_png(png.getvalue())[None])
        self._writer.flush()


def _shortened(name: str) -> str:
    """Long names often start alike, so both ends stay."""
    return name if len(name) <= 2 * _NAME_END else f"{name[:_NAME_END]}…{name[1 - _NAME_END :]}"


def project_concepts(model: TextModel, folder: Path) -> None:
    """Gives TensorBoard's projector the user's own concepts, and then those with the most members."""
    knowledge = model.conceptualizer.knowledge()
    backbone: Any = getattr(model, "backbone", model)
    if getattr(backbone, "concept_vectors", None) is not None:
        ids, vectors = np.arange(knowledge.concept_count + 1), backbone.concept_vectors.array("vectors")
    elif getattr(backbone, "ancestors", None):
        ids, vectors = concept_scores(backbone.ancestors)
    elif hasattr(backbone, "pool"):
        ids, vectors = backbone.pool.units.concept_ids(), backbone.pool.array("vectors")
    else:
        return
    members = (
        np.bincount(knowledge.concepts, minlength=knowledge.concept_count + 1)[ids] * (ids > 0) * vectors.any(axis=1)
    )
    is_own = np.isin(ids, knowledge.own_concepts) & (members > 0)
    rows = np.lexsort((-members, ~is_own))[: min(_PROJECTED_CONCEPTS, np.count_nonzero(members))]
    if len(rows):
        _write_projector(folder, [knowledge.concept_names[concept] for concept in ids[rows]], vectors[rows])


def _write_projector(folder: Path, names: Sequence[str], vectors: np.ndarray) -> None:
    """Keras 3's own projector export is broken, so this writes the TSV files that the plugin also reads."""
    np.savetxt(folder / "concept_vectors.tsv", vectors, fmt="%.4g", delimiter="\t")
    (folder / "concept_names.tsv").write_text("".join(f"{name}\n" for name in names), encoding="utf-8")
    config = projector.ProjectorConfig()
    config.embeddings.add(tensor_name="concepts", tensor_path="concept_vectors.tsv", metadata_path="concept_names.tsv")
    projector.visualize_embeddings(str(folder), config)
    # A TensorBoard that is already open looks for these files again only when a new folder of events appears.
    with contextlib.closing(tf.summary.create_file_writer(str(folder / "concepts"))) as writer, writer.as_default(0):
        tf.summary.text("concepts", f"The projector has {len(names):,} concepts.")
