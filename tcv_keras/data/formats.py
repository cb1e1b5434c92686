"""Shows each format of labelled text as a table. A cell with several labels holds a JSON list."""

import itertools
import json
import logging
import mimetypes
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from tcv_keras.errors import InputError
from tcv_keras.files.rows import Row, read_rows
from tcv_keras.files.tables import SAMPLE_ROWS, TABLE_SUFFIXES, HeaderTest, Table, find_table
from tcv_keras.files.text import format_suffix, open_text

logger = logging.getLogger(__name__)

Record = tuple[int, Mapping[str, object]]  # A line number, and values by column name.

_JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S*)\s*")
_SYSTEM_FILES = ("thumbs.db", "desktop.ini", "__macosx")


def open_file(path: Path, names_columns: HeaderTest) -> Table:
    suffix = format_suffix(path)
    if path.is_dir():
        return table_of_records(str(path), _folder_records(path))
    if suffix == ".ss":
        return table_of_records(str(path), _ss_records(path))
    if suffix in _JSON_SUFFIXES:
        return table_of_records(str(path), _json_records(path))
    if suffix not in (".csv", ".xlsx", ".xlsm"):
        start = [line for _, line in itertools.islice(_filled_lines(path), 20)]
        if start and all(re.match(r'\{\s*"', line) for line in start):
            return table_of_records(str(path), _json_records(path))
        if any(map(_FASTTEXT_LABEL.search, start)):
            return table_of_records(str(path), _fasttext_records(path))
    # The first line of plain text is a text, even when it reads "review".
    is_table = suffix in TABLE_SUFFIXES
    return find_table(
        path,
        read_rows(path),
        lambda cells, below: (is_table or len(cells) > 1) and names_columns(cells, below),
    )


def table_of_records(source: str, records: Iterator[Record]) -> Table:
    start = list(itertools.islice(records, SAMPLE_ROWS))
    header = list(dict.fromkeys(name for _, values in start for name in values))
    if not header:
        raise InputError(f"{source} is empty: check that it was saved in full.")

    def as_rows(some: Iterable[Record]) -> Iterator[Row]:
        return (Row(line, [_as_cell(values.get(name)) for name in header]) for line, values in some)

    return Table(source, header, list(as_rows(start)), as_rows(itertools.chain(start, records)))


def _as_cell(value: object) -> str:
    if isinstance(value, str):
        # JSON can spell half of an emoji, which UTF-8 cannot.
        return value.strip() if value.isascii() else re.sub("[\ud800-\udfff]", "\ufffd", value.strip())
    return "" if value is None or value != value else json.dumps(value, ensure_ascii=False)


def _filled_lines(path: Path) -> Iterator[tuple[int, str]]:
    with open_text(path) as stream:
        yield from ((number, line.strip("\n ")) for number, line in enumerate(stream, 1) if not line.isspace())


def _json_records(path: Path) -> Iterator[Record]:
    documents: Iterable[tuple[int, str]] = _filled_lines(path)
    if next(_filled_lines(path), (0, ""))[1].startswith("["):
        with open_text(path) as stream:
            documents = [(1, stream.read())]
    for number, document in documents:
        try:
            value = json.loads(document, strict=False)
        except json.JSONDecodeError as error:
            raise InputError(
                f"{path}, line {number + error.lineno - 1} is not JSON ({error.msg}): "
                "write one whole object on each line."
            ) from error
        for record in value if isinstance(value, list) else [value]:
            if not isinstance(record, dict):
                raise InputError(f'{path}, line {number}: write each row as {{"text": ..., "label": ...}}.')
            yield number, record


def _fasttext_records(path: Path) -> Iterator[Record]:
    for number, line in _filled_lines(path):
        yield number, {"text": _FASTTEXT_LABEL.sub("", line), "label": _FASTTEXT_LABEL.findall(line)}


def _ss_records(path: Path) -> Iterator[Record]:
    for number, line in _filled_lines(path):
        fields = line.split("\t\t", 3)
        if len(fields) < 4:
            raise InputError(f"{path}, line {number}: write user, product, rating and text, two tabs apart.")
        yield number, {"text": re.sub(" ?<sssss> ?", "\n", fields[3]), "label": fields[2]}


def _folder_records(folder: Path) -> Iterator[Record]:
    """Labels each file by the subfolder it is in."""
    files = sorted(
        file
        for entry in folder.iterdir()
        for file in (entry.rglob("*") if entry.is_dir() else [entry])
        if file.is_file()
        and not any(part[0] == "." or part.lower() in _SYSTEM_FILES for part in file.relative_to(folder).parts)
    )
    if table := next((file for file in files if format_suffix(file) in TABLE_SUFFIXES + _JSON_SUFFIXES), None):
        raise InputError(f"{folder} holds tables, not one text a file: give one of them, such as {table}.")
    has_classes = any(file.parent != folder for file in files)
    texts = [
        file
        for file in files
        if (mimetypes.guess_type(file)[0] or "text").startswith(("text", "message"))
        and (file.parent != folder or not has_classes)
    ]
    if left_out := sorted(set(files) - set(texts)):
        logger.warning(
            "%s: left out %d files that are not text or not in a class's folder, such as %s.",
            folder,
            len(left_out),
            left_out[0].name,
        )
    for number, file in enumerate(texts, start=1):
        with open_text(file) as stream:
            text = stream.read()
        label = file.relative_to(folder).parts[0]
        # IMDB's archive keeps its unlabelled reviews beside the classes.
        yield number, {"text": text} | ({"label": "" if label == "unsup" else label} if has_classes else {})
