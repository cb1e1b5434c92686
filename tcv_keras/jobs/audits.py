"""Sheets of routed texts for a person to check, and the precision that such sheets show together."""

import collections
import dataclasses
import logging
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from tcv_keras.answering.loaded_run import LoadedRun
from tcv_keras.data.examples import Examples
from tcv_keras.data.held_out import HeldOut
from tcv_keras.data.picking import AUDIT_COLUMNS
from tcv_keras.data.piles import Pile
from tcv_keras.data.renaming import labels_in, renamed, still_needed
from tcv_keras.errors import InputError, listed, option
from tcv_keras.export.edge import Answer
from tcv_keras.files.paths import PathLike
from tcv_keras.inference import declining
from tcv_keras.inference.verdicts import Threshold
from tcv_keras.runs.draft import identity
from tcv_keras.tables import formats
from tcv_keras.tables.cells import parse_number
from tcv_keras.tables.labels import NO_CLASS, label_key, split_labels
from tcv_keras.tables.sheets import Choices, write_sheet
from tcv_keras.tables.text_files import UNSTATED

_LOG = logging.getLogger(__name__)

_COLUMNS = ("text", "label", "suggestion", "line", *AUDIT_COLUMNS)
_READ = ("text", "label", "line", *AUDIT_COLUMNS)


class _Row(NamedTuple):
    text: str
    label: str
    line: str
    threshold: str
    routed: float


def _run_name(loaded: LoadedRun) -> str:
    return f"run-{identity(loaded.run.config)[:8]}"


def write_audit(
    loaded: LoadedRun, threshold: Threshold, pile: Pile, answers: Sequence[Answer], out: Path, count: int
) -> dict[str, Any]:
    """The rows come in a random order, so a person may stop at any of them."""
    routed = [at for at, answer in enumerate(answers) if answer["label"] is not None]
    if not routed:
        raise InputError(
            f"No text of {pile.name} is routed, so there is nothing to check. Lower {option('threshold')}."
        )
    facts = _run_name(loaded), str(threshold.setting), pile.in_file(len(routed))
    rows = [
        [pile.texts[at], None, answers[at]["label"], pile.rows[at].line, *facts]
        for at in np.random.default_rng(0).permutation(routed)[:count]
    ]
    write_sheet(out, _COLUMNS, rows, choices=Choices(1, list(dict.fromkeys([*loaded.answerer().labels, NO_CLASS]))))
    return {"sheet": str(out), "texts_to_check": len(rows)}


@dataclasses.dataclass(frozen=True)
class Audits:
    """The checked rows of some sheets, with the run's answers. Each row stands for `weights` routed texts.

    Every sheet reaches down to the `floor`, so the rows show what a threshold gives from there up.
    """

    loaded: LoadedRun
    answers: HeldOut
    weights: np.ndarray
    floor: Threshold

    @classmethod
    def read(cls, loaded: LoadedRun, paths: Sequence[PathLike], wanted: Threshold | None = None) -> "Audits":
        """If some sheets reach down to the `wanted` threshold, the others are left out."""
        task, sheets = (
            loaded.classes("can be monitored"),
            {path: _rows(loaded, Path(path).expanduser()) for path in paths},
        )
        floors = {
            path: _highest([loaded.threshold(setting, None) for setting in sorted({row.threshold for row in rows})])
            for path, rows in sheets.items()
        }
        used = [path for path in sheets if wanted and _highest([wanted, floors[path]]).setting == wanted.setting]
        if used and len(used) < len(sheets):
            others = listed(str(path) for path in sheets if path not in used)
            _LOG.info("These sheets were drawn at a higher threshold, and are left out: %s.", others)
        # Two sheets that were drawn from one file share rows, which count once.
        checked = {(row.text, row.line): row for path in used or sheets for row in sheets[path]}
        texts, cells, _, settings, routed = zip(*checked.values(), strict=True)
        drawn = collections.Counter(zip(settings, routed, strict=True))
        weights = [count / drawn[setting, count] for setting, count in zip(settings, routed, strict=True)]
        separator = loaded.run.config["columns"].get("label_separator") or (";" if task.multi_label else None)
        examples = Examples(list(texts), [split_labels(cell, separator) for cell in cells])
        examples = renamed(examples, still_needed(loaded.run.config["renames"], task.labels))
        known = set(map(label_key, [*loaded.answerer().labels, NO_CLASS]))
        if unknown := [label for label in labels_in(examples) if label_key(label) not in known]:
            raise InputError(
                f"The sheets have labels that are no classes of this run: {listed(map(repr, sorted(unknown)))}. "
                f"Write each text's true class, or {NO_CLASS} if the run has none for it."
            )
        examples = declining.with_known_labels(task, examples)
        scored = loaded.engine.score(loaded.as_read(examples))
        answers = HeldOut.of(examples, scored.outputs, scored.familiarity, is_test=True, is_learned=False)
        floor = _highest([floors[path] for path in used or sheets])
        return cls(loaded, dataclasses.replace(answers, test_is_checked=True), np.array(weights), floor)

    def threshold_for(self, min_precision: float) -> tuple[Threshold, str]:
        """The threshold that keeps the precision, or else the best that the rows show. A sentence says which."""
        task = self.loaded.classes("can be monitored")
        try:
            chosen, *_ = declining.threshold_for_precision(task, self.answers, min_precision, floor=self.floor)
        except declining.PrecisionNotShown as refusal:
            best = self.threshold_for(refusal.most)[0] if refusal.most else self.floor
            most = f"The most that they show is {refusal.most:g}, with {_as_option(best)}."
            return best, f"The sheets do not show {min_precision:g}. {most}"
        return chosen, f"To keep a precision of about {min_precision:g}, give {_as_option(chosen)}."

    def precision(self, threshold: Threshold) -> dict[str, Any]:
        """The pooled `precision` at the threshold, or at the floor if that is higher, with its 95% `interval`."""
        task, threshold = self.loaded.classes("can be monitored"), _highest([threshold, self.floor])
        given, is_right = declining.given_and_right(task, self.answers, threshold)
        weights, figures = (
            self.weights[given.nonzero()[0]],
            {"checked": int(given.any(axis=1).sum()), **threshold.described},
        )
        if not len(weights):
            return figures | {"precision": None, "interval": [0.0, 1.0]}
        # This is Clopper and Pearson's interval, for as many equal rows as the weighted ones are worth.
        precision, rows = float(np.average(is_right[given], weights=weights)), weights.sum() ** 2 / (weights**2).sum()
        right, wrong = precision * rows, (1 - precision) * rows
        low = special.betaincinv(right, wrong + 1, 0.025) if right else 0
        high = special.betaincinv(right + 1, wrong, 0.975) if wrong else 1
        obstacle = declining.class_in_the_way(task, self.answers, threshold)
        interval = [math.floor(1000 * low) / 1000, math.ceil(1000 * high) / 1000]
        return figures | {
            "precision": round(precision, 3),
            "interval": interval,
            "in_the_way": obstacle and obstacle._asdict(),
        }


def _as_option(threshold: Threshold) -> str:
    return option("threshold", threshold.setting if threshold.by_class else float(f"{threshold.probability:.6g}"))


def _highest(thresholds: Sequence[Threshold]) -> Threshold:
    def highest(label: str | None) -> float:
        return max(dict(each.by_class).get(label or "", each.probability or 0.0) for each in thresholds)

    labels = dict.fromkeys(label for each in thresholds for label, _ in each.by_class)
    return Threshold(highest(None), thresholds[0].familiarity, None, tuple((label, highest(label)) for label in labels))


def _rows(loaded: LoadedRun, path: Path) -> list[_Row]:
    table = formats.open_file(path, UNSTATED, lambda cells, _: "text" in map(str.casefold, cells), False)
    header = [name.casefold() for name in table.header or ()]
    if not set(_READ) <= set(header):
        raise InputError(
            f"{path} is no sheet of `monitor`, or has lost some of its columns. Draw one with {option('out')}."
        )
    found = {row.place: [row.cell(header.index(name)) for name in _READ] for row in table.rows if any(row.cells)}
    if odd := next((place for place, (_, _, *facts) in found.items() if not all(facts)), None):
        raise InputError(f"{path}, {odd} was not drawn by `monitor`, or has lost a cell. Delete that row.")
    rows = list(found.values())
    if any(run != _run_name(loaded) for *_, run, _, _ in rows):
        raise InputError(
            f"{path} checks the answers of another run. Leave it out, and draw a new sheet with {option('out')}."
        )
    if not rows or (unchecked := sum(not label for _, label, *_ in rows)):
        lack = f"{unchecked} rows without a label" if rows else "no rows"
        raise InputError(
            f"{path} has {lack}. Write each text's class or {NO_CLASS}, and delete the rows that you skip."
        )
    return [
        _Row(
            text.removeprefix("'"),
            label,
            line,
            str(parse_number(setting, decimal_comma=True) or setting),
            parse_number(routed) or 1,
        )
        for text, label, line, _, setting, routed in rows
    ]
