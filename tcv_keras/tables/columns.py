"""Decides which columns of a table hold the text, the label, the second text and the score."""

import dataclasses
import logging
import re
import statistics
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from tcv_keras.errors import InputError, option
from tcv_keras.tables.cells import Row, parse_number
from tcv_keras.tables.guessing import (
    are_metadata,
    are_numbers,
    are_placeholders,
    column_numbered,
    columns_called,
    columns_with_names,
    holds_data,
    names_metadata,
    plain_name,
)
from tcv_keras.tables.labels import tick
from tcv_keras.tables.names import name_words, words_and_signs
from tcv_keras.tables.table import TABLE_SUFFIXES, Table
from tcv_keras.tables.text_files import format_suffix

_LOG = logging.getLogger(__name__)

# Roles map "text", "label", "text_b" or "score" to a column's index. A role's further columns are "text 2" and so on.
Roles = dict[str, int]
Choice = str | int | Sequence[str | int] | None
T = TypeVar("T")

_ROLES = ("text", "label", "text_b", "score")
_USUAL_NAMES = {
    "text": {"text", "texts", "sentence", "review", "content", "body", "message", "comment", "tweet"}
    | {"title", "headline", "subject", "description", "summary", "question", "query", "document", "utterance"},
    "label": {"label", "labels", "class", "category", "categories", "target", "sentiment", "topic", "intent"}
    | {"tag", "tags", "stars", "rating", "polarity"},
    "score": {"score", "similarity", "relatedness", "label"},
}
_FEWEST_WORDS_IN_PROSE = 3


class NoLabels(InputError):
    """A file that needs labels has only texts."""


@dataclasses.dataclass(frozen=True)
class Columns:
    """Says which columns of a file hold what. A column that is not given is guessed.

    A column is given by its name, or by its number counted from 1. Several are given as a list, or with commas.

    Args:
        text: The column of the text. Several columns are joined into one text.
        label: The column of the label. Several columns hold one class each, and "none" says that there is no label.
        text_b: The column of the second text of a pair.
        score: The column of a pair's score.
        label_separator: The mark between several labels in one cell, such as ";".
        trained: The names that these columns had in a model's training file. A loaded model fills this in, and
            the names are used in any file that has them too.

    >>> Columns(text=["subject", "body"], label="team").by_role
    {'text': 'subject', 'text 2': 'body', 'label': 'team'}
    """

    text: Choice = None
    label: Choice = None
    text_b: Choice = None
    score: Choice = None
    label_separator: str | None = None
    trained: Mapping[str, str] = dataclasses.field(default_factory=dict, hash=False)

    def taken_from(self, keywords: dict[str, Any]) -> "Columns":
        """These choices, with those of `keywords` such as `text_column`, which are removed from the dict."""
        names = [name for name in keywords if name.removesuffix("_column") in vars(self)]
        return dataclasses.replace(self, **{name.removesuffix("_column"): keywords.pop(name) for name in names})

    def after(self, config: Mapping[str, Any]) -> "Columns":
        """These choices, completed by those that a run's `config` records."""
        names = dict(config.get("columns", {}))
        separator = names.pop("label_separator", None)
        return dataclasses.replace(self, label_separator=self.label_separator or separator, trained=names)

    @property
    def is_unlabelled(self) -> bool:
        return str(self.label).casefold() == "none" and self.label is not None

    def found_in(self, table: Table, roles: Sequence[str]) -> Roles:
        """Returns the columns of those `roles` that the user or the training file has named."""
        given: dict[str, list[int]] = {role: [] for role in roles}
        for key, name in self.by_role.items():
            if (role := _role(key)) in roles:
                given[role] += _find(table, role, name)
        if len(given.get("score", ())) > 1:
            raise _unclear(table, "a pair has only one score", "score")
        taken = {column for columns in given.values() for column in columns}
        chosen = {role: given[role] or self._trained_in(table, role, taken) for role in roles}
        return {key: column for role in roles for key, column in _numbered(role, dict.fromkeys(chosen[role])).items()}

    def _trained_in(self, table: Table, role: str, taken: set[int]) -> list[int]:
        if (role == "text" and table.is_mail) or (role == "label" and self.is_unlabelled):
            return []
        header = [words_and_signs(name) for name in table.header or ()]
        names = list(dict.fromkeys(name for key, name in self.trained.items() if _role(key) == role))
        wanted = list(map(words_and_signs, names))
        found = [column for words in wanted for column, own in enumerate(header) if own == words and words]
        if len(names) > max(sum(words in header for words in wanted), 1):
            _LOG.warning("%s lacks some of the columns of the model's %s: %s.", table.source, role, ", ".join(names))
        return [column for column in found if column not in taken]

    @property
    def by_role(self) -> dict[str, str]:
        named: dict[str, str] = {}
        for role in _ROLES:
            choice = None if role == "label" and self.is_unlabelled else getattr(self, role)
            names = choice if isinstance(choice, list | tuple) else [choice]
            named |= _numbered(role, (str(name) for name in names if name not in (None, "")))
        return named

    def names_columns(self, cells: list[str], below: Sequence[Row]) -> bool:
        """Says whether `cells` are a header, given the rows below them."""
        names = {plain_name(cell) for cell in cells if len(cell) < 200}
        given = [part for name in self.by_role.values() for part in (name, *name.split(","))]
        expected = [*given, *self.trained.values()]
        if names & {plain_name(name) for name in expected if not name.isdigit()} - {""}:
            return True
        if holds_data(cells, below):
            return "text" in names and "label" in names
        is_brief = all(len(cell.split()) <= _FEWEST_WORDS_IN_PROSE for cell in cells)
        if names & set().union(*_USUAL_NAMES.values()):
            return is_brief or bool(names & _USUAL_NAMES["text"] - {"question"}) or "label" in names
        columns = [[row.cell(index) for row in below] for index in range(len(cells))]
        # Unknown names are a header if they are brief, and stand above both a column of prose and one of classes.
        return is_brief and len(cells) > 1 and any(map(_repeats, columns)) and any(map(_is_prose, columns))


def named_column(table: Table, role: str, name: str | int) -> int:
    """The one column that the option `ROLE_column` names."""
    found = _find(table, role, str(name))
    if len(found) != 1:
        raise _unclear(table, f"{name!r} must name one column", role)
    return found[0]


def columns_of(roles: Roles, role: str) -> list[int]:
    return [column for key, column in roles.items() if _role(key) == role]


def _role(key: str) -> str:
    return key.partition(" ")[0]


def _numbered(role: str, values: Iterable[T]) -> dict[str, T]:
    return {f"{role} {number}" if number > 1 else role: value for number, value in enumerate(values, start=1)}


def choose_for_training(table: Table, columns: Columns, allow_unlabelled: bool) -> Roles:
    given = columns.found_in(table, _ROLES)
    roles = dict(given)
    if columns.is_unlabelled and "score" not in given:
        if not allow_unlabelled:
            raise InputError(f"Labels are needed here. Name their column in place of {option('label_column', 'none')}.")
        _add_text(table, roles)
    elif given.keys() & {"text_b", "score"} or ("label" not in given and _holds_pairs(table, given)):
        if "label 2" in roles:
            raise _unclear(table, "a pair has only one score", "score")
        if "label" in roles:
            roles.setdefault("score", roles.pop("label"))
        _add_pair(table, roles)
        if "score" not in roles:
            numeric = [column for column in _free(table, roles) if are_numbers(table.values(column))]
            roles["score"] = _only(table, "score", [each for each in numeric if not _is_id(table, each)])
    else:
        if "label" not in roles and (named := _named(table, roles, "label", "labels")) and not table.never_labels:
            roles |= _numbered("label", _only_name(table, named))
        _add_text(table, roles)
        if "label" not in roles:
            _add_label(table, roles, allow_unlabelled)
    _announce(table, roles, given)
    return roles


def holds_guesses(table: Table, column: int) -> bool:
    """Says whether a column is one in which `predict --out` or `review` wrote a model's answers."""
    names = [re.sub("^(predicted_|suggestion_(?=probability))+", "", name.casefold()) for name in table.header or ()]
    if not names:
        return False
    before, name, after = ["", *names, ""][column : column + 3]
    if name in ("labels", "suggestion_2"):
        return before == "probability"
    return bool(re.fullmatch(r"label(_\d+)?|suggestion", name) and re.fullmatch(r"probability(_\d+)?", after))


def check_not_guesses(table: Table, roles: Roles, columns: Columns) -> None:
    """Refuses a model's own answers as labels, unless the user has named their column."""
    for column in columns_of(roles, "label"):
        if holds_guesses(table, column):
            problem = (
                f"{table.source}: {table.describe(column)} holds a model's guesses, as predict and review write them"
            )
            if not columns.label:
                raise InputError(
                    f"{problem}. If a person has checked them all, name the column with {option('label_column')}."
                )
            _LOG.warning("%s. They are taken as true labels, which is right only if a person checked them.", problem)


def choose_for_predicting(table: Table, columns: Columns, pairs: bool) -> Roles:
    """Chooses only the columns of texts, since a file to predict on need not have labels or scores."""
    given = columns.found_in(table, ("text", "text_b") if pairs else ("text",))
    roles = dict(given)
    (_add_pair if pairs else _add_text)(table, roles)
    _announce(table, roles, given)
    return roles


def _add_text(table: Table, roles: Roles) -> None:
    if "text" not in roles:
        candidates = _named(table, roles, "text") or _text_candidates(table, roles, 1)
        roles["text"] = _only(table, "text", candidates)


def _add_label(table: Table, roles: Roles, allow_unlabelled: bool) -> None:
    free = [column for column in _free(table, roles) if column not in table.never_labels and table.values(column)]
    others = [column for column in free if not (table.is_mail or _is_id(table, column) or _is_metadata(table, column))]
    candidates = [
        column
        for column in others
        if len(set(table.values(column))) > 1
        and (_repeats(table.values(column)) or _has_usual_name(table, column, "label"))
    ]
    if not candidates and len(others) == 1 and not allow_unlabelled and not _is_prose(table.values(others[0])):
        # The file has too few rows to repeat a label, or only one class. The check of the labels reports that.
        candidates = others
    if ticks := _class_columns(table, others, candidates):
        roles |= _numbered("label", ticks)
    elif allow_unlabelled and len(_prefer_named(table, "label", candidates)) != 1:
        _LOG.info("%s is read without labels. If it has some, give %s.", table.source, option("label_column"))
    elif not others and table.never_labels:
        raise InputError(f"{table.source} has no choices that a person made. Label some texts, and export it again.")
    elif not others:
        advice = "add a column named label, split from the text by a comma, semicolon or tab on every line"
        if free:
            advice = f"add a column named label, or give {option('label_column')} one of {table.list_columns()}"
        raise NoLabels(f"{table.source} has texts but no labels: {advice}.")
    else:
        # In a labelling tool's export, a column called label may have been imported with the texts.
        preferred = candidates if table.never_labels else _prefer_named(table, "label", candidates)
        if table.never_labels and len(preferred) > 1:
            raise _unclear(table, "cannot tell which column holds the annotations", "label")
        roles |= _numbered("label", _only_name(table, preferred))


def _only_name(table: Table, candidates: list[int]) -> list[int]:
    """The one column of labels, or all those of one name: Jira repeats a column for each label of an issue."""
    if table.header and len(names := {table.header[column] for column in candidates}) == 1 and all(names):
        return [column for column, name in enumerate(table.header) if name in names]
    return [_only(table, "label", candidates)]


def _class_columns(table: Table, others: list[int], candidates: list[int]) -> list[int]:
    """Finds a column of 0 and 1 for each class, unless another column could be the label."""
    # Only most cells need be ticks, so that a stray value is refused with its line and does not hide its class.
    ticks = [column for column in others if table.header and _share_of_ticks(table.values(column)) > 2 / 3]
    varied = [column for column in ticks if len({tick(row.cell(column)) for row in table.sample}) > 1]
    named = [column for column in candidates if _has_usual_name(table, column, "label")]
    return ticks if len(varied) > 1 and set(candidates) <= set(ticks) and len(named) != 1 else []


def _add_pair(table: Table, roles: Roles) -> None:
    missing = [role for role in ("text", "text_b") if role not in roles]
    candidates = [column for column in _named_pair(table) if column not in roles.values()]
    if len(candidates) != len(missing):
        candidates = _text_candidates(table, roles, len(missing))
    if missing and len(candidates) != len(missing):
        raise _unclear(table, "cannot tell which two columns hold a pair's texts", *missing)
    roles.update(zip(missing, candidates, strict=False))


def _holds_pairs(table: Table, given: Roles) -> bool:
    """Says whether the rows are scored pairs of texts, which takes twin column names or scores with fractions."""
    if twins := _named_pair(table):
        if given:
            return given["text"] == twins[0] and twins[1] not in given.values()
        # "Address 1" and "Address 2" beside a message and its category are no pair.
        rest = _free(table, dict(zip(_ROLES, twins, strict=False)))
        has_class = any(
            _has_usual_name(table, column, "label") and not are_numbers(table.values(column)) for column in rest
        )
        has_score = any(
            _has_usual_name(table, column, "score") and are_numbers(table.values(column)) for column in rest
        )
        has_text = any(_has_usual_name(table, column, "text") for column in rest)
        is_sparse = 2 * len(table.values(twins[1])) < len(table.values(twins[0]))
        if is_sparse or ((has_class or has_text) and not has_score):
            names = " and ".join(map(table.describe, twins))
            raise _unclear(
                table, f"cannot tell whether {names} are a pair (if so, name {option('score_column')})", "text", "label"
            )
        return True
    if given or _named(table, {}, "text") or len(_text_candidates(table, {}, 1)) != 2:
        return False
    numeric = (values for values in map(table.values, range(table.width)) if are_numbers(values))
    is_classed = any(_has_usual_name(table, column, "label") for column in range(table.width))
    return not is_classed and any((parse_number(cell, True) or 0) % 1 for cells in numeric for cell in cells)


def _named_pair(table: Table) -> list[int]:
    """Finds twins such as sentence_A and sentence_B, text1 and text2, or text and text_b."""
    names = [plain_name(name) for name in table.header or () if not are_placeholders(table.header or ())]
    for second, name in enumerate(names):
        stem, _, mark = name.rpartition(" ")
        if mark in ("b", "2") and (stem in _USUAL_NAMES["text"] or not _named(table, {}, "text")):
            for twin in (f"{stem} a", f"{stem} 1", stem):
                if twin in names and (stem in _USUAL_NAMES["text"] or _is_prose(table.values(second))):
                    return [names.index(twin), second]
    return []


def _text_candidates(table: Table, roles: Roles, wanted: int) -> list[int]:
    """Returns the most text-like kind of column of which there are enough."""
    free = _free(table, roles)
    worded = [column for column in free if re.search(r"[^\W\d]", "".join(table.values(column)[:50]))]
    varied = [column for column in worded if not _repeats(table.values(column)) and not _is_id(table, column)]
    prose = [
        column
        for column in worded
        if not _has_usual_name(table, column, "label")
        and (_is_prose(table.values(column)) or (column in varied and _has_usual_name(table, column, "text")))
    ]
    named = [column for column in free if _has_usual_name(table, column, "text")]
    kinds = ([column for column in prose if column in varied], prose, named, varied, worded)
    return next((kind for kind in kinds if len(kind) >= wanted), free)


def _free(table: Table, roles: Roles) -> list[int]:
    return [column for column in range(table.width) if column not in roles.values()]


def _named(table: Table, roles: Roles, *names: str) -> list[int]:
    return [column for column in columns_with_names(table.header or (), names) if column not in roles.values()]


def _words(table: Table, column: int) -> list[str]:
    return name_words(table.header[column]) if table.header else []


def _has_usual_name(table: Table, column: int, role: str) -> bool:
    return bool(_USUAL_NAMES[role].intersection(_words(table, column)[-1:]))


def _is_id(table: Table, column: int) -> bool:
    values = table.values(column)
    counts_up = len(values) > 5 and all(map(str.isdigit, values)) and len(set(values)) == len(values)
    return counts_up or (_words(table, column)[-1:] == ["id"] and not _repeats(values))


def _is_metadata(table: Table, column: int) -> bool:
    """Whether a column says when or by whom a text was written. Such values repeat, and still are no classes."""
    if _USUAL_NAMES["label"].intersection(_words(table, column)) or _share_of_ticks(table.values(column)) > 2 / 3:
        return False
    return names_metadata(_words(table, column)) or are_metadata(table.values(column))


def _repeats(values: Sequence[str]) -> bool:
    return 0 < 2 * len(set(values)) <= len(values)


def _is_prose(values: Sequence[str]) -> bool:
    words = [len(re.findall(r"[^\W\d]\S*", value[:200])) for value in values]
    return bool(words) and statistics.fmean(words) >= _FEWEST_WORDS_IN_PROSE


def _share_of_ticks(values: Sequence[str]) -> float:
    return statistics.fmean(tick(value) in (0, 1) for value in values)


def _prefer_named(table: Table, role: str, candidates: list[int]) -> list[int]:
    return [column for column in candidates if _has_usual_name(table, column, role)] or candidates


def _only(table: Table, role: str, candidates: list[int]) -> int:
    candidates = _prefer_named(table, role, candidates)
    if len(candidates) != 1:
        raise _unclear(table, f"cannot tell which column holds the {role}", role)
    return candidates[0]


def _find(table: Table, role: str, name: str) -> list[int]:
    """Returns the columns that the user chose. A choice that is no column's name is split at its commas."""
    header = table.header or []
    if "," in name and name not in header:
        return [column for part in name.split(",") if part.strip() for column in _find(table, role, part.strip())]
    # pandas calls the second column "1", so a number counts from 1 where the names are only placeholders.
    numbered = column_numbered(name, table.width) if are_placeholders(header) else []
    found = numbered or columns_called(name, header, table.width, words_and_signs)
    if len(found) == 1 or (found and role in ("text", "label") and len({header[column] for column in found}) == 1):
        return found
    raise _unclear(table, f"there is {'more than one' if found else 'no'} column {name!r}", role)


def _unclear(table: Table, problem: str, *roles: str) -> InputError:
    flags = " and ".join(option(f"{role}_column") for role in roles)
    how = "a name or number from" if table.header else "a number; the file has no header, and starts"
    return InputError(f"{table.source}: {problem}. Give {flags} {how}: {table.list_columns()}.")


def _announce(table: Table, roles: Roles, given: Roles) -> None:
    if len(set(roles.values())) < len(roles):
        raise _unclear(table, "one column is given two roles", *dict.fromkeys(map(_role, roles)))
    is_plain = all(role in given or _words(table, column) == name_words(role) for role, column in roles.items())
    if not is_plain and (table.header or table.width > 1 or format_suffix(Path(table.source)) in TABLE_SUFFIXES):
        sources = {role: " and ".join(dict.fromkeys(map(table.describe, columns_of(roles, role)))) for role in _ROLES}
        taken = ", ".join(f"{role} from {source}" for role, source in sources.items() if source)
        remark = "" if table.header else "; it has no header, so its first row is data too"
        _LOG.info("%s: taking %s%s.", table.source, taken, remark)
