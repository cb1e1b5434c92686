"""The Apache Beam pipeline that conceptualizes or embeds a corpus."""

import contextlib
import functools
import glob
import io
import logging
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import apache_beam as beam
from apache_beam.io.filesystems import FileSystems
from apache_beam.options.pipeline_options import PipelineOptions

from tcv_keras.data.user_files import Columns, stream_texts
from tcv_keras.errors import InputError
from tcv_keras.files.json_lines import json_line
from tcv_keras.plan.settings import KnowledgeSettings
from tcv_keras.startup import load_tensorflow, optimize_graphs
from tcv_keras.tables.text_files import Dialect
from tcv_keras.text.batching import stretches
from tcv_keras.trained import TrainedModel

Shard = tuple[int, list[str]]


def read_shards(data: str, columns: Columns, dialect: Dialect) -> Iterator[Shard]:
    """Cuts between the batches that a single process would make, so that even rounding errors are the same."""
    yield from enumerate(stretches(text for (text,) in stream_texts(data, columns, pairs=False, dialect=dialect)))


def _shard_path(out: str, index: int) -> str:
    return f"{out}-{index:06}.jsonl"


def _existing_shards(out: str, suffix: str = "") -> list[str]:
    """Matches exactly six digits, so that the prefix `reviews` leaves the files of `reviews-2024` alone."""
    pattern = f"{glob.escape(out)}-{'[0-9]' * 6}.jsonl{suffix}"
    return [file.path for file in FileSystems.match([pattern])[0].metadata_list]


class Answer(beam.DoFn):
    """Writes a shard's JSON lines to a `.part` file of its own. A retry writes the same file again.

    `folder` is a run to embed with, or a compiled knowledge base to conceptualize with.
    """

    def __init__(self, job: str, folder: Path, out: str, settings: KnowledgeSettings) -> None:
        self._job, self._folder, self._out, self._settings = job, folder, out, settings

    def setup(self) -> None:
        load_tensorflow()
        optimize_graphs(False)  # The commands do the same, and Grappler would change a vector's last digit.
        from tcv_keras.inference.entities import EntityDescriber
        from tcv_keras.knowledge.store import KnowledgeBase

        self._rows: Callable[[list[str]], Iterator[dict]] = (
            TrainedModel(self._folder).vector_rows
            if self._job == "embed"
            else EntityDescriber.of(KnowledgeBase.open(self._folder), *self._settings.conceptualizing).describe
        )

    def process(self, shard: Shard) -> None:
        index, texts = shard
        with FileSystems.create(f"{_shard_path(self._out, index)}.part") as stream:
            stream.write("".join(f"{json_line(row)}\n" for row in self._rows(texts)).encode())


def _empty_pipeline(flags: Sequence[str]) -> beam.Pipeline:
    usage = io.StringIO()
    try:
        with contextlib.redirect_stderr(usage):
            # Beam's default local runner, Prism, is a program that it downloads at run time.
            options = PipelineOptions(["--runner=FnApiRunner", *flags], save_main_session=False)
            options.get_all_options()
            return beam.Pipeline(options=options)
    except (ValueError, ImportError, SystemExit) as error:
        cause = usage.getvalue().rpartition("error: ")[2] if isinstance(error, SystemExit) else str(error)
        raise InputError(f"Beam refuses the flags after --. Correct them: {cause.strip()}") from error


def run_pipeline(
    job: str,
    folder: Path,
    data: Path | str,
    columns: Columns,
    out: str,
    beam_flags: Sequence[str],
    settings: KnowledgeSettings,
    dialect: Dialect,
) -> None:
    """The files get their names only once all are written, so an interrupted run never passes for a whole one."""
    if out.endswith("/"):
        out += "part"
    out = out if FileSystems.get_scheme(out) else str(Path(out).expanduser().absolute())
    if existing := _existing_shards(out):
        raise InputError(f"There are files such as {existing[0]} already. Choose another --out.")
    pipeline = _empty_pipeline(beam_flags)
    # The folder and the rows are tried here first, because on a worker an error would end in Beam's traceback.
    answer = functools.partial(Answer, job, folder, out, settings)
    answer().setup()
    paths = [_shard_path(out, index) for index, _ in read_shards(str(data), columns, dialect)]
    if not paths:
        raise InputError(f"{data} has no texts. Check that it was saved in full.")
    FileSystems.create(f"{paths[0]}.part").close()
    FileSystems.delete([glob.escape(path) for path in _existing_shards(out, ".part")])  # Beam deletes by pattern.
    with pipeline:
        shards = pipeline | beam.Create([str(data)]) | beam.FlatMap(read_shards, columns, dialect) | beam.Reshuffle()
        shards | beam.ParDo(answer())
    FileSystems.rename([f"{path}.part" for path in paths], paths)
    logging.getLogger(__name__).info("Files written as %s-*.jsonl: %d.", out, len(paths))
