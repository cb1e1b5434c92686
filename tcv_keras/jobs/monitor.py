"""Says whether new traffic still looks like the texts that a run was measured on, and if not, what has changed."""

import collections
import datetime
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tcv_keras.answering.loaded_run import LoadedRun
from tcv_keras.answering.meanings import untuned_engine
from tcv_keras.data.held_out import HeldOut
from tcv_keras.data.piles import Pile
from tcv_keras.export.edge import Answer
from tcv_keras.inference import drift, groups
from tcv_keras.inference.proposals import Proposer
from tcv_keras.inference.verdicts import Judge, Threshold
from tcv_keras.runs.run import Run
from tcv_keras.text.batching import stretches

_FEWEST_TEXTS, _FEWEST_MEASURED = 50, 20
_MOST_KNOWN = 3000
_MOST_PERIODS = 16
_SHOWN, _SHOWN_TEXTS, _SHOWN_CHARACTERS = 5, 2, 100
_PERIODS: tuple[Callable[[datetime.date], str], ...] = (
    datetime.date.isoformat,
    lambda day: day.strftime("%G-W%V"),
    lambda day: day.strftime("%Y-%m"),
    lambda day: f"{day.year}-Q{(day.month + 2) // 3}",
    lambda day: str(day.year),
)


def measured_texts(run: Run, held_out: HeldOut) -> tuple[list[str], list[str]]:
    """The texts that the run's figures stand for, and all that it knows, which start with those."""
    learned = list(run.learned().texts)
    measured, others = _measured(held_out), list(held_out.where(~_is_measured(held_out)).examples.texts)
    usual = list(measured.examples.texts[:: 1 + len(measured) // _MOST_KNOWN])
    # Held-out rows that were cut at random from the training texts stand for all of those. The typical texts of a
    # first sheet count too, since they cover their pile so evenly that a linear model cannot tell them from it.
    if len(measured) == len(held_out) and not held_out.test_is_checked:
        return usual + learned, usual + learned
    return usual, [*usual, *others[:_MOST_KNOWN], *learned]


def _is_measured(held_out: HeldOut) -> np.ndarray:
    """Marks the checked texts or those of a separate test file, or else every row."""
    is_apart = held_out.is_test & (held_out.test_is_checked | ~held_out.is_learned)
    return is_apart if is_apart.any() else np.ones(len(held_out), bool)


def _measured(held_out: HeldOut) -> HeldOut:
    return held_out.where(_is_measured(held_out))


class Monitor:
    """A run's `answers` to a pile of traffic, at a threshold."""

    def __init__(self, loaded: LoadedRun, threshold: Threshold, pile: Pile) -> None:
        self._loaded, self._threshold, self._pile = loaded, threshold, pile
        self._task, answerer = loaded.classes("can be monitored"), loaded.answerer(threshold)
        found = [
            (answer, own["probabilities"])
            for rows in stretches(zip(pile.written))
            for answer, own in answerer.answers(rows)
        ]
        self.answers: list[Answer] = [answer for answer, _ in found]
        self._probabilities = np.array([probabilities for _, probabilities in found])
        self._is_answered = np.array([answer["label"] is not None for answer in self.answers])

    def report(self, encoder_name: str | None) -> dict[str, Any]:
        pile, held_out = self._pile, self._loaded.run.held_out(self._loaded.engine)
        usual, known = measured_texts(self._loaded.run, held_out)
        measured = _measured(held_out)
        assessed = {
            "probabilities": measured.outputs.reshape(-1, len(self._task.labels)),
            "familiarity": measured.familiarity,
        }
        was_answered = Judge(self._task).given(assessed, self._threshold).any(axis=1)
        answered = {"before": _share(was_answered), "now": _share(self._is_answered)}
        figures = {"texts": pile.total, "compared_with": len(usual), **self._threshold.described, "answered": answered}
        if len(pile.texts) < _FEWEST_TEXTS or len(usual) < _FEWEST_MEASURED:
            lack = (
                f"Give at least {_FEWEST_TEXTS} texts"
                if len(pile.texts) < _FEWEST_TEXTS
                else "Train with more labelled texts"
            )
            return {"verdict": "too_few_texts", "summary": f"The texts are too few to compare. {lack}."} | figures

        encoder = untuned_engine(encoder_name, known)
        vectors, known_vectors = encoder.vectors(pile.texts), encoder.vectors(known)
        auroc, differs = drift.separability(known_vectors[: len(usual)], vectors)
        new_groups, has_new = drift.new_groups(known_vectors, vectors)
        before, now = (
            np.bincount(each.argmax(axis=1), minlength=len(self._task.labels))
            for each in (assessed["probabilities"], self._probabilities)
        )
        grown, has_grown = drift.grown_classes(before, now)
        causes = {
            "it has subjects that the model has not learned": has_new,
            "some classes have grown": has_grown,
            "its texts can be told from the earlier ones": differs,
        }
        has_changed, listed = any(causes.values()), [answer.get("entities", []) for answer in self.answers]
        # Without a change, a group or a class that stands out is probably chance.
        new_groups, grown = new_groups[: _SHOWN * has_changed], grown[: _SHOWN * has_changed]
        namer = groups.Namer(
            pile.texts, [[(each["name"], "".join(each["concepts"][:1])) for each in own] for own in listed]
        )
        names = Proposer(pile.texts, encoder, vectors, listed, self._task.labels, self._probabilities).additions()
        missing = sorted((each for each in names if not each.is_matched), key=lambda each: -len(each.rows))
        figures |= {
            "auroc": round(auroc, 3),
            "grown_classes": [
                {
                    "label": self._task.labels[at],
                    "before": _rounded(before[at] / before.sum()),
                    "now": _rounded(now[at] / now.sum()),
                }
                for at in grown
            ],
            "new_groups": [self._group(namer, vectors, rows) for rows in new_groups],
            "missing_names": {each.name: pile.in_file(len(each.rows)) for each in missing[: 2 * _SHOWN]},
        }
        if pile.dates:
            figures["periods"] = self._periods(pile.dates, known_vectors[: len(usual)], vectors, new_groups)
        return _verdict(causes) | figures

    def _group(self, namer: groups.Namer, vectors: np.ndarray, rows: np.ndarray) -> dict[str, Any]:
        taken_for = collections.Counter(self.answers[row]["label"] for row in rows).most_common(1)[0][0]
        typical = dict.fromkeys(
            self._pile.texts[row][:_SHOWN_CHARACTERS] for row in groups.most_typical_first(vectors, rows)
        )
        return {
            "name": namer.describe(rows.tolist())["name"],
            "texts": self._pile.in_file(len(rows)),
            "taken_for": taken_for,
            "typical": list(typical)[:_SHOWN_TEXTS],
        }

    def _periods(
        self, dates: Sequence[datetime.date], usual: np.ndarray, vectors: np.ndarray, new_groups: Sequence[np.ndarray]
    ) -> list[dict[str, Any]]:
        """A row for each day, week, month, quarter or year: the shortest of these that gives few enough rows."""
        name = next((each for each in _PERIODS if len(set(map(each, set(dates)))) <= _MOST_PERIODS), _PERIODS[-1])
        names, is_new = (
            np.array(list(map(name, dates))),
            np.isin(np.arange(len(dates)), np.concatenate([[], *new_groups])),
        )
        periods = []
        for period in np.unique(names).tolist():
            own, labels = names == period, self._probabilities[names == period].argmax(axis=1)
            auroc = _rounded(drift.separability(usual, vectors[own])[0]) if own.sum() >= _FEWEST_TEXTS else None
            figures = {
                "texts": self._pile.in_file(own.sum()),
                "answered": _share(self._is_answered[own]),
                "auroc": auroc,
            }
            commonest = {"commonest": self._task.labels[np.bincount(labels).argmax()]}
            periods.append({"period": period} | figures | {"in_new_groups": _share(is_new[own])} | commonest)
        return periods


def _verdict(causes: Mapping[str, bool]) -> dict[str, str]:
    if not (found := [cause for cause, holds in causes.items() if holds]):
        return {"verdict": "steady", "summary": "The traffic looks like the texts that the model was measured on."}
    advice = "The model's scores may no longer hold, so check some of its answers."
    return {"verdict": "changed", "summary": f"The traffic has changed: {', and '.join(found)}. {advice}"}


def _share(marks: Any) -> float | None:
    return _rounded(marks.mean()) if len(marks) else None


def _rounded(share: float) -> float:
    return round(float(share), 3)
