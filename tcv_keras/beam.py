"""usage: tcv beam embed --run=RUN --data=FILE --out=PREFIX [-- BEAM_FLAGS...]
       tcv beam conceptualize [--kb=SOURCE] --data=FILE --out=PREFIX [-- BEAM_FLAGS...]

Conceptualizes or embeds a corpus as an Apache Beam pipeline. The files PREFIX-000000.jsonl and so on, joined in
order, are what the command of that name prints. Flags after -- go to Beam, such as --direct_num_workers=4
--direct_running_mode=multi_processing. The workers need this package, and to see FILE, and RUN or the
compiled knowledge base, at the same paths.
"""

import importlib.util
import logging
from pathlib import Path

from tcv_keras.cli.command import Command
from tcv_keras.cli.training_flags import CONCEPTUALIZING, add_settings, knowledge_folder, knowledge_settings
from tcv_keras.data.tfds_source import PREFIX
from tcv_keras.errors import InputError
from tcv_keras.runs.run import Run
from tcv_keras.startup import load_tensorflow, silenced

COMMAND = Command(__doc__)
COMMAND.add("run", str, "For embed: the folder that `tcv train` wrote.")
add_settings(COMMAND, *CONCEPTUALIZING)
COMMAND.add_data_dir()
COMMAND.add("data", str, "A file of texts, in any format that `tcv predict` reads.")
COMMAND.add("out", str, "The start of the output files' names, on any file system that Beam knows.")
COMMAND.add_columns(labelled=False)


def main(arguments: list[str]) -> None:
    flags, job = COMMAND.flags, arguments[0] if arguments else ""
    foreign = CONCEPTUALIZING if job == "embed" else ("run",)
    if job not in ("conceptualize", "embed") or any(flags[name].present for name in foreign):
        raise InputError("Write `tcv beam conceptualize --kb=SOURCE` or `tcv beam embed --run=RUN`.")
    settings = knowledge_settings(COMMAND)
    source, out = COMMAND.required("data"), COMMAND.required("out")
    data = source if source.startswith(PREFIX) else Path(source).expanduser().absolute()
    if not importlib.util.find_spec("apache_beam"):
        raise InputError("Apache Beam is not installed. Install this package's `beam` extra: pip install '.[beam]'")
    run = Run(COMMAND.required("run")) if job == "embed" else None
    load_tensorflow()
    folder = run.folder if run else knowledge_folder(COMMAND)
    logging.getLogger("apache_beam").setLevel(logging.ERROR)
    logging.getLogger("apache_beam.options").setLevel(logging.WARNING)  # It names the flags that it ignores.
    with silenced():  # Beam warns of cloud libraries that it lacks.
        from tcv_keras.jobs.beam import run_pipeline

    columns = COMMAND.columns(run.config if run else None)
    run_pipeline(job, folder.absolute(), data, columns, out, arguments[1:], settings, COMMAND.dialect())


if __name__ == "__main__":
    COMMAND.run(main)
