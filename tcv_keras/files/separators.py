"""Finds the character between a file's columns."""

import re
import statistics
from pathlib import Path

from tcv_keras.errors import InputError
from tcv_keras.files.dialect import ONE_COLUMN, current_dialect
from tcv_keras.files.text import format_suffix, read_start

QUOTING_SUFFIXES = (".csv", ".tsv")
DECLARATION = re.compile(r'"?sep=(.)"?$', re.IGNORECASE)  # A first line that Excel obeys.
_MARKS = "\t;|,"  # Commas come last, to lose ties: texts are full of them.
# A mark before a space or a closing quotation mark, within "1,000" or "29,99 euros", or alone at the line's end.
_PUNCTUATION = re.compile(r"""[,;|]["”]? |(?<=\d),(?=\d{3}\b|\d+ |\d\d,\d{3}\b)|^[^,;|\t]*[,;|]$""")
_QUOTED = re.compile(r'(?<![^\n\t;|, ])"(?:[^"]|"")*+"?')


def find_separator(path: Path) -> str | None:
    """Returns the commonest mark if a header shows it, or if the usual row cuts alike whether or not the marks that
    look like punctuation count. Returns None for one column, and asks where the evidence is thinner than that."""
    if given := current_dialect().separator:
        return None if given == ONE_COLUMN else given
    start, is_table = read_start(path), format_suffix(path) in QUOTING_SUFFIXES
    if declared := DECLARATION.match(start.partition("\n")[0]):
        return declared[1]
    written, lines = (list(filter(str.strip, text.split("\n"))) or [""] for text in (start, _QUOTED.sub("_", start)))
    bare = [_PUNCTUATION.sub(" ", line) for line in lines]
    mark = max(_MARKS, key=lambda mark: sum(mark in line for line in lines + bare))
    cuts, bare_cuts = (statistics.median_high(line.count(mark) for line in each) for each in (lines, bare))
    if all("\t" in line for line in written) or (cuts and mark == "\t"):
        return "\t"
    if cuts and _has_header(lines, mark, is_table or lines[0] == bare[0]):
        return mark
    # A few lines of plain text may cut evenly by chance. That leaves a doubt only if they start with a key.
    is_even, is_few = sum(line.count(mark) == bare_cuts for line in bare) >= 0.8 * len(bare), len(lines) < 5
    is_prose = not (bare_cuts and is_even) or (is_few and " " in lines[0].partition(mark)[0].strip())
    if not cuts or (not bare_cuts and mark not in lines[0] if is_table else is_prose):
        return None
    if cuts == bare_cuts and (is_table or not is_few):
        return mark
    raise InputError(
        f"{path}: cannot tell whether {mark!r} separates columns in {next(x for x in written if mark in x)[:80]!r}. "
        f"Give --separator='{mark}' if it does, or --separator={ONE_COLUMN} if each line is one text."
    )


def _has_header(lines: list[str], mark: str, may_be_any: bool) -> bool:
    """Text or label on the first line that has the mark or, with `may_be_any`, any brief names on the top line."""
    names = [name.strip().lower() for name in next(line for line in lines if mark in line).split(mark)]
    are_brief = mark in lines[0] and all(len(name.split()) <= 2 and not name[:1].isdigit() for name in names)
    return (may_be_any and are_brief) or bool({"text", "label"} & set(names))
