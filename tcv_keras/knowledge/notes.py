"""What compiling left out or doubted. It is kept in the compiled folder, to be told on every use."""

import collections
import contextlib
import json
import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import polars as pl

from tcv_keras.errors import InputError, option

WARNINGS, LEFT_OUT = FILES = "warnings.json", "left_out.csv"
LOSSES = {"term": pl.String, "reason": pl.String}
_SCHEMA = {"source": pl.String} | LOSSES
_EXAMPLES = 3
_LOG = logging.getLogger(__name__)


class Notes:
    def __init__(self) -> None:
        self._left_out = [pl.DataFrame(schema=_SCHEMA)]
        self._cycles: dict[str, list[list[str]]] = collections.defaultdict(list)
        self._doubts: list[tuple[str, str]] = []

    def leave_out(self, source: str, terms: pl.DataFrame) -> None:
        """Records terms that were left out of a source. `terms` has the columns of LOSSES."""
        self._left_out.append(terms.unique(maintain_order=True).with_columns(source=pl.lit(source)).select(*_SCHEMA))

    def add_cycle(self, source: str, terms: list[str]) -> None:
        self._cycles[source].append(terms)

    def add_doubt(self, source: str, doubt: str) -> None:
        self._doubts.append((source, doubt))

    @contextlib.contextmanager
    def reading(self, source: str) -> Iterator[None]:
        """Keeps what the readers of files warn of, such as a guessed encoding, as doubts about the source."""
        readers = logging.getLogger("tcv_keras.tables")

        def keep(record: logging.LogRecord) -> bool:
            if record.levelno < logging.WARNING:
                _LOG.handle(record)
            else:
                # The doubt is stored and may be shown by a command or in Python, so it cannot say `--encoding`.
                message = record.getMessage().replace(option("encoding"), "the encoding option")
                self.add_doubt(source, message.removeprefix(source).lstrip(": ").removeprefix("is "))
            return False

        handler = logging.Handler()
        handler.addFilter(keep)
        readers.addHandler(handler)
        readers.propagate = False
        try:
            yield
        finally:
            readers.removeHandler(handler)
            readers.propagate = True

    def first_loss(self, source: str) -> str:
        lost = pl.concat(self._left_out).filter(source=source)
        return "{1!r} {2}".format(*lost.row(0)) if len(lost) else "it has none"

    def files(self, quiet: set[str]) -> dict[str, bytes]:
        """The files for the compiled folder. What the `quiet` sources lose is listed, but not warned of."""
        left_out = pl.concat(self._left_out)
        warnings = list(self._doubts)
        for (source,), lost in left_out.filter(~pl.col("source").is_in(quiet)).group_by("source", maintain_order=True):
            firsts = lost.unique("reason", keep="first", maintain_order=True).head(_EXAMPLES)
            examples = "; ".join(f"{term[:60]!r} {reason}" for _, term, reason in firsts.iter_rows())
            count = "1 term is" if len(lost) == 1 else f"{len(lost):,} terms are"
            warnings.append((source, f"{count} left out: {examples}. `tcv kb check --all` lists them all."))
        for source, cycles in self._cycles.items():
            examples = "; ".join(", ".join(map(repr, cycle[:_EXAMPLES])) for cycle in cycles[:_EXAMPLES])
            count = "1 cycle leads" if len(cycles) == 1 else f"{len(cycles):,} cycles lead"
            warnings.append((source, f"{count} from a term back to itself, which does no harm: {examples}."))
        cycles_found = [{"source": source, "terms": cycle} for source, own in self._cycles.items() for cycle in own]
        summary = json.dumps({"warnings": warnings, "cycles": cycles_found}, ensure_ascii=False)
        return {WARNINGS: summary.encode(), LEFT_OUT: left_out.write_csv().encode()}


def stored_files(folder: Path) -> dict[str, bytes]:
    return {name: (folder / name).read_bytes() for name in FILES if (folder / name).exists()}


def warn(folder: Path, names: Mapping[str, str]) -> None:
    """Logs the stored warnings. `names` gives each source's present name, since its file may have been renamed."""
    for source, warning in _summary(folder)["warnings"]:
        _LOG.warning("%s: %s", names.get(source, source), warning)


def listed(folder: Path, names: Mapping[str, str]) -> dict[str, Any]:
    """Every term that was left out, and every cycle. A folder of the first format recorded neither."""
    if not (folder / LEFT_OUT).exists():
        return {"left_out": None, "cycles": None}
    left_out = pl.read_csv((folder / LEFT_OUT).read_bytes(), schema=_SCHEMA).to_dicts()
    return {
        kind: [row | {"source": names.get(row["source"], row["source"])} for row in rows]
        for kind, rows in (("left_out", left_out), ("cycles", _summary(folder)["cycles"]))
    }


def _summary(folder: Path) -> dict[str, Any]:
    if not (folder / WARNINGS).exists():
        return {"warnings": [], "cycles": []}
    try:
        return json.loads((folder / WARNINGS).read_bytes())
    except ValueError as error:
        raise InputError(f"{folder / WARNINGS} is damaged. Delete its folder and compile the sources again.") from error
