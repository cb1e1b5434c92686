"""Shows each format of file as a table."""

import dataclasses
import itertools
import json
import logging
import mimetypes
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from tcv_keras.errors import InputError
from tcv_keras.tables import labelling_tools
from tcv_keras.tables.cells import Cells, Record, Row, as_cell
from tcv_keras.tables.labels import WHOLE
from tcv_keras.tables.mail_files import is_mail_source, mail_records
from tcv_keras.tables.rows import read_rows, refuse_other_format
from tcv_keras.tables.table import SAMPLE_ROWS, TABLE_SUFFIXES, HeaderTest, Table, find_table
from tcv_keras.tables.text_files import (
    MOST_TEXT_CHARACTERS,
    Dialect,
    file_encoding,
    format_suffix,
    open_text,
    read_lines,
)

_LOG = logging.getLogger(__name__)

_JSON_LINES_SUFFIXES = (".jsonl", ".ndjson")
_JSON_SUFFIXES = (*_JSON_LINES_SUFFIXES, ".json")
_SYSTEM_FILES = ("thumbs.db", "desktop.ini", "__macosx")


def open_file(path: Path, dialect: Dialect, names_columns: HeaderTest, exactly: bool = False) -> Table:
    """Opens a file or folder as a table. With `exactly`, the rows' cells are `Cells`, with the original values."""
    suffix = format_suffix(path)
    if path.is_dir() or is_mail_source(path):
        records = mail_records(path, dialect) if is_mail_source(path) else _folder_records(path, dialect)
        table = table_of_records(str(path), enumerate(records, start=1))
        return dataclasses.replace(table, is_mail="message_id" in (table.header or ()))
    refuse_other_format(path)
    if suffix == ".ss":
        return table_of_records(str(path), _ss_records(path, dialect))
    if suffix in labelling_tools.RASA_SUFFIXES:
        return table_of_records(str(path), labelling_tools.rasa_records(path, dialect))
    if from_json := record_table(path, dialect, with_every_key=exactly):
        return labelling_tools.with_tool_columns(from_json)
    if any(map(labelling_tools.FASTTEXT_LABEL.search, _first_lines(path, dialect))):
        _LOG.info("%s is read in fastText's format.", path)
        return table_of_records(str(path), labelling_tools.fasttext_records(filled_lines(path, dialect)))
    # The first line of plain text is a text, even when it reads "review".
    is_table = suffix in TABLE_SUFFIXES
    rows = read_rows(path, dialect, exactly)
    table = find_table(
        path, rows, lambda cells, below: (is_table or len(cells) > 1) and names_columns(cells, below), dialect
    )
    is_delimited = not table.sheets and suffix != ".parquet"
    encoding = file_encoding(path, dialect) if is_delimited else None
    return labelling_tools.with_tool_columns(dataclasses.replace(table, encoding=encoding))


def record_table(path: Path, dialect: Dialect, with_every_key: bool) -> Table | None:
    """The table of a file of JSON, or None for any other."""
    refuse_other_format(path)
    start = _first_lines(path, dialect)
    if format_suffix(path) not in _JSON_SUFFIXES and not (start and all(re.match(r'\{\s*"', line) for line in start)):
        return None
    records = _json_records(path, dialect)
    first = list(itertools.islice(records, 1))
    if not any(labelling_tools.is_label_studio_task(record) for _, record in first):
        more = _json_records(path, dialect) if with_every_key else ()
        return table_of_records(str(path), itertools.chain(first, records), more)
    _LOG.info("%s is read as an export of Label Studio.", path)
    rows, filled = labelling_tools.label_studio_records(itertools.chain(first, records))
    table = table_of_records(str(path), iter(rows), rows)
    imported = frozenset(at for at, name in enumerate(table.header or ()) if name not in filled)
    return dataclasses.replace(table, never_labels=imported, label_separator=WHOLE)


def _first_lines(path: Path, dialect: Dialect) -> list[str]:
    """The start of a file whose name does not settle its format."""
    if format_suffix(path) in (".csv", ".xlsx", ".xlsm", ".parquet", *_JSON_SUFFIXES):
        return []
    return [line for _, line in itertools.islice(filled_lines(path, dialect), 20)]


def table_of_records(source: str, records: Iterator[Record], more: Iterable[Record] = ()) -> Table:
    """Makes a table whose columns are the keys of the first records, and of any in `more`."""
    start = list(itertools.islice(records, SAMPLE_ROWS))
    header = list(dict.fromkeys(name for _, values in itertools.chain(start, more) for name in values))
    if not header:
        raise InputError(f"{source} is empty: check that it was saved in full.")

    def as_rows(some: Iterable[Record]) -> Iterator[Row]:
        return (Row(line, Cells([as_cell(values.get(name)) for name in header], values)) for line, values in some)

    return Table(source, header, list(as_rows(start)), as_rows(itertools.chain(start, records)))


def filled_lines(path: Path, dialect: Dialect) -> Iterator[tuple[int, str]]:
    return ((number, line.strip("\n ")) for number, line in enumerate(read_lines(path, dialect), 1) if line.strip())


def _json_records(path: Path, dialect: Dialect) -> Iterator[Record]:
    with open_text(path, dialect) as stream:
        start = stream.read(4096).lstrip("\ufeff")
        is_one_document = re.match(r"\s*(\[|\{\s*\n)", start)
        whole = start + stream.read() if is_one_document else ""
    if whole or len(list(itertools.islice(filled_lines(path, dialect), 2))) == 1:
        number, document = (1, whole) if whole else next(filled_lines(path, dialect))
        values: Iterable[tuple[int, Any]] = enumerate(_rows_of(path, _parsed(path, number, document)), start=1)
    else:
        values = ((number, _parsed(path, number, line)) for number, line in filled_lines(path, dialect))
    for number, value in values:
        for record in value if isinstance(value, list) else [value]:
            if not isinstance(record, dict):
                raise InputError(f'{path}, line {number}: write each row as {{"text": ..., "label": ...}}.')
            yield number, record


def _parsed(path: Path, number: int, document: str) -> Any:
    try:
        return json.loads(document, strict=False)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}, line {number + error.lineno - 1} is not JSON ({error.msg}): write one whole object on each line."
        ) from error


def _rows_of(path: Path, document: Any) -> list[Any]:
    """The rows of a file that is one JSON value: an array, pandas' dict of columns, or a single row."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    columns = list(document.values())
    rows = columns[0] if columns and isinstance(columns[0], dict) else {}
    is_even = all(isinstance(each, dict) and each.keys() == rows.keys() for each in columns)
    if rows and is_even and all(map(str.isdigit, rows)):
        return [{name: column[row] for name, column in document.items()} for row in rows]
    has_text = any(isinstance(value, str) and not name.isdigit() for name, value in document.items())
    has_rows = any(isinstance(each, list) and isinstance(each and each[0], dict) for each in columns)
    may_wrap_rows = has_rows and "text" not in document and format_suffix(path) not in _JSON_LINES_SUFFIXES
    if labelling_tools.is_label_studio_task(document) or (has_text and not may_wrap_rows):
        return [document]
    wrapped = [each for each in columns if isinstance(each, list) and isinstance(each and each[0], dict)]
    if len(wrapped) == 1:  # A feed has its rows under one key, as in {"products": [...]}.
        return wrapped[0]
    raise InputError(f'{path} does not list its rows: write one object a line, as to_json(orient="records") does.')


def _ss_records(path: Path, dialect: Dialect) -> Iterator[Record]:
    for number, line in filled_lines(path, dialect):
        fields = line.split("\t\t", 3)
        if len(fields) < 4:
            raise InputError(f"{path}, line {number}: write user, product, rating and text, two tabs apart.")
        yield number, {"text": re.sub(" ?<sssss> ?", "\n", fields[3]), "label": fields[2]}


def _folder_records(folder: Path, dialect: Dialect) -> Iterator[dict[str, str]]:
    """Labels each file by the subfolder it is in."""
    files = sorted(
        file
        for entry in folder.iterdir()
        for file in (entry.rglob("*") if entry.is_dir() else [entry])
        if file.is_file()
        and not any(part[0] == "." or part.lower() in _SYSTEM_FILES for part in file.relative_to(folder).parts)
    )
    table_suffixes = TABLE_SUFFIXES + _JSON_SUFFIXES + labelling_tools.RASA_SUFFIXES
    if table := next((file for file in files if format_suffix(file) in table_suffixes), None):
        raise InputError(f"{folder} holds tables, not one text a file: give one of them, such as {table}.")
    has_classes = any(file.parent != folder for file in files)
    texts = [
        file
        for file in files
        if ((mimetypes.guess_type(file)[0] or "text").startswith(("text", "message")) or is_mail_source(file))
        and (file.parent != folder or not has_classes)
    ]
    if left_out := sorted(set(files) - set(texts)):
        _LOG.warning(
            "%s: left out %d files that are not text or not in a class's folder, such as %s.",
            folder,
            len(left_out),
            left_out[0].name,
        )
    for file in texts:
        name = file.relative_to(folder).parts[0]
        # IMDB's archive keeps its unlabelled reviews beside the classes.
        label = {"label": "" if name == "unsup" else name} if has_classes else {}
        if is_mail_source(file):
            yield from ({"file": file.name} | mail | label for mail in mail_records(file, dialect))
        else:
            with open_text(file, dialect) as stream:
                yield {"text": stream.read(2 * MOST_TEXT_CHARACTERS)} | label  # A longer text is refused anyway.
