"""Says whether one classifier is better than another, on texts that neither had learned when it answered them."""

import collections
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

from tcv_keras.answering.loaded_run import LoadedRun
from tcv_keras.data.examples import Examples
from tcv_keras.data.renaming import Renames, labels_in, new_name, read_renames, renamed, still_needed
from tcv_keras.errors import InputError, option
from tcv_keras.scoring.metrics import decide, difference_interval
from tcv_keras.tables.labels import NO_CLASS, label_key
from tcv_keras.tables.sheets import write_sheet

_SIGNIFICANCE = 0.05
# Runs that differ only in their seed are often this far apart, and enough texts would show even that.
_SEED_GAP = 0.01
_CLOSE_ENOUGH = 0.03  # Two runs are called alike only if the whole interval is within this of no difference.
_MOST_CLASSES = 10

Answer = frozenset[str]  # An answer has the keys of its labels, and is empty for no class.


class Side:
    """One of the two runs, and the answers that it gave to its test rows before it learned them."""

    def __init__(self, loaded: LoadedRun) -> None:
        self.run, self.engine, self._as_read = loaded.run, loaded.engine, loaded.as_read
        self.task, held_out = loaded.classes("can be compared"), self.run.held_out(self.engine)
        self.labels, self.tested = self.task.labels, held_out.where(held_out.is_test)

    def can_answer(self, examples: Examples) -> np.ndarray:
        read = self._as_read(examples)
        return ~self.run.has_learned(read) | np.isin(read.fingerprint_array(), list(self._recorded()))

    def answers(self, examples: Examples) -> tuple[list[list[str]], np.ndarray]:
        """Each text's labels, and the probability of its likeliest."""
        read, recorded = self._as_read(examples), self._recorded()
        keys = list(read.fingerprints())
        asked = [row for row, key in enumerate(keys) if key not in recorded]
        outputs = np.zeros((len(read), len(self.labels)), np.float32)
        outputs[asked] = self.engine.outputs(read.take(asked).texts, progress="Scoring")
        for row, key in enumerate(keys):
            outputs[row] = recorded.get(key, outputs[row])
        decided = decide(outputs, self.task.multi_label)
        return [[self.labels[at] for at in np.flatnonzero(row)] for row in decided], outputs.max(axis=1)

    def _recorded(self) -> dict[int, np.ndarray]:
        if "update" in self.run.metrics:  # Another model gave those answers.
            return {}
        return dict(zip(self.tested.examples.fingerprints(), self.tested.outputs, strict=True))


def compare_runs(
    old: Side, new: Side, data: Examples | None, rename: Renames, out: Path, min_precision: float = 0.9
) -> dict[str, Any]:
    """Compares the runs on `data`, or else on their own test rows, and writes the answers that changed to `out`."""
    given = read_renames(rename, {*old.labels, *new.labels, *labels_in(data)})
    renames = still_needed(new.run.config["renames"], new.labels) | given
    spelling = {label_key(label): label for label in (*labels_in(data), *old.labels, *new.labels, *renames.values())}

    def answer_of(labels: Any, own_renames: dict[str, str]) -> Answer:
        keys = {label_key(name := new_name(label, own_renames)): name for label in labels}
        spelling.update({key: name for key, name in keys.items() if key not in spelling})
        return frozenset(keys) - {NO_CLASS}

    old_classes, new_classes = answer_of(old.labels, renames), answer_of(new.labels, given)
    if not old_classes & new_classes:
        raise InputError(f"The two runs have no class in common. Match their classes with {option('rename')}.")
    if data is None:  # Where both runs tested a text, the new run's label is the later word on it.
        data = renamed(new.tested.examples, given).joined(renamed(old.tested.examples, renames))
        data = data.take(np.sort(np.unique(data.fingerprint_array(), return_index=True)[1]))
    else:
        data = renamed(data, renames)
    fair = data.take(np.flatnonzero(old.can_answer(data) & new.can_answer(data)))
    if not fair:
        raise InputError(
            f"One run or the other has learned every text. Give {option('data')} labelled texts that are new to both."
        )

    # As in `evaluate`, a text whose label neither run knows has no class.
    truth = [answer_of(row, {}) & (old_classes | new_classes) for row in fair.labels or ()]
    if not any(truth):
        raise InputError(f"No text has a label of either run. Name the right column, or give {option('rename')}.")
    (old_labels, old_sureness), (new_labels, new_sureness) = old.answers(fair), new.answers(fair)
    before, after = [answer_of(row, renames) for row in old_labels], [answer_of(row, given) for row in new_labels]
    if found := _likely_rename(before, after, old_classes - new_classes, new_classes - old_classes):
        former, present = (spelling[key] for key in found)
        match = option("rename", f"{former}={present}")
        raise InputError(
            f"The old run's class {former!r} seems to be {present!r} now. Match the classes, as in {match}."
        )
    was_right, is_right = (np.equal(np.array(each, object), np.array(truth, object)) for each in (before, after))

    def as_text(answer: Answer) -> str:
        return "; ".join(sorted(spelling[key] for key in answer)) or NO_CLASS

    outcomes = np.select([is_right, was_right], ["fixed", "broken"], "still wrong")
    changed = [row for row in np.argsort(outcomes, kind="stable") if before[row] != after[row]]
    rows = (
        [fair.texts[row], *(as_text(each[row]) for each in (truth, before, after)), outcomes[row]] for row in changed
    )
    write_sheet(out, ["text", "label", "old_answer", "new_answer", "change"], rows)
    groups = fair.copy_groups()
    result, has_class = paired_test(was_right, is_right, groups), np.array(list(map(bool, truth)))
    if not has_class.all():  # A run that learned no such texts labels them all, and that may be the whole difference.
        result["with_class"] = among = paired_test(was_right[has_class], is_right[has_class], groups[has_class])
        summary = among.pop("summary")
        if among["verdict"] != result["verdict"]:
            result["summary"] += f" On the texts that have a class, {summary[0].lower()}{summary[1:]}"
    result["routed"] = {
        "precision": min_precision,
        "old": share_routed(old_sureness * list(map(bool, before)), was_right, min_precision),
        "new": share_routed(new_sureness * list(map(bool, after)), is_right, min_precision),
    }
    for name, keys in (("new_classes", new_classes - old_classes), ("dropped_classes", old_classes - new_classes)):
        result[name] = sorted(spelling[key] for key in keys)
    return (
        result
        | {"left_out": len(data) - len(fair), "changed_answers": len(changed), "sheet": str(out)}
        | _by_class(list(map(as_text, truth)), is_right.astype(int) - was_right)
    )


def share_routed(sureness: np.ndarray, is_right: np.ndarray, precision: float) -> float:
    """The largest share of the texts that a threshold answers with this precision. A `sureness` of 0 is no answer."""
    thresholds, place = np.unique(-sureness, return_inverse=True)
    given, right = (np.bincount(place, each).cumsum() for each in (None, is_right))
    return float(given[(right >= precision * given) & (thresholds < 0)].max(initial=0) / len(sureness))


def _likely_rename(before: list[Answer], after: list[Answer], gone: Answer, added: Answer) -> tuple[str, str] | None:
    """A class that is gone and a new one, if most texts that had the first now have one of the new ones."""
    for key in sorted(gone):
        now = [answer for former, answer in zip(before, after, strict=True) if key in former]
        heirs = collections.Counter(heir for answer in now for heir in sorted(answer & added))
        if heirs.total() > len(now) / 2:
            return key, heirs.most_common(1)[0][0]
    return None


def paired_test(was_right: np.ndarray, is_right: np.ndarray, groups: np.ndarray | None = None) -> dict[str, Any]:
    """The `verdict` of McNemar's exact test, with the `gain` in accuracy and its 95% `interval`.

    The near copies in one of the `groups` are right or wrong together, so they are one piece of evidence.
    """
    groups = np.arange(len(is_right)) if groups is None else groups
    fixed, broken = int((is_right & ~was_right).sum()), int((was_right & ~is_right).sum())
    changes = np.bincount(groups, is_right.astype(int) - was_right)
    p = float(stats.binomtest((changes > 0).sum(), (changes != 0).sum()).pvalue) if changes.any() else 1.0
    gain, (low, high) = (fixed - broken) / len(is_right), difference_interval(is_right, was_right, groups)
    if p < _SIGNIFICANCE and abs(gain) > _SEED_GAP:
        verdict, summary = ("better", "The new run is better.") if gain > 0 else ("worse", "The new run is worse.")
    elif max(-low, high) <= _CLOSE_ENOUGH:
        verdict, summary = "alike", "The two runs are about as good as each other."
    else:
        verdict, summary = "too_few_texts", f"{len(is_right):,} texts are too few to tell. Give {option('data')} more."
    accuracies = {"old_accuracy": float(was_right.mean()), "new_accuracy": float(is_right.mean())}
    figures = {"gain": gain, "interval": [low, high], "p": p, "fixed": fixed, "broken": broken}
    return {"verdict": verdict, "summary": summary, "texts": len(is_right)} | accuracies | figures


def _by_class(labels: list[str], changes: np.ndarray) -> dict[str, Any]:
    """The classes that `gained` and `lost` most, each with how many more of its texts are now answered rightly."""
    counts, net = collections.Counter(labels), collections.Counter[str]()
    for label, change in zip(labels, changes.tolist(), strict=True):
        net[label] += change
    ranked = [
        {"label": label, "texts": counts[label], "change": change} for label, change in net.most_common() if change
    ]
    gained = sum(change > 0 for change in net.values())
    return {"gained": ranked[:gained][:_MOST_CLASSES], "lost": ranked[gained:][::-1][:_MOST_CLASSES]}
