"""usage: tcv beam conceptualize|embed --run=RUN --data=FILE --out=PREFIX [-- BEAM_FLAGS...]

Conceptualizes or embeds a corpus as an Apache Beam pipeline. The files PREFIX-000000.jsonl and so on, joined in
order, are what the command of that name prints. Flags after -- go to Beam, such as --direct_num_workers=4
--direct_running_mode=multi_processing. The workers need this package, and to see RUN and FILE at these paths.
"""

import importlib.util
from pathlib import Path

from tcv_keras.cli import Command
from tcv_keras.errors import InputError
from tcv_keras.training import run_folder

COMMAND = Command(__doc__)
COMMAND.add("run", str, "The folder that `tcv train` wrote. Its knowledge base conceptualizes.")
COMMAND.add("data", str, "A file of texts, in any format that `tcv predict` reads.")
COMMAND.add("out", str, "The start of the output files' names, on any file system that Beam knows.")
COMMAND.add_columns(labelled=False)


def main(arguments: list[str]) -> None:
    if not arguments or arguments[0] not in ("conceptualize", "embed"):
        raise InputError("Write `tcv beam conceptualize` or `tcv beam embed`, with --run, --data and --out.")
    run, data = (Path(COMMAND.required(name)).expanduser().absolute() for name in ("run", "data"))
    run_folder.read_run(run, run_folder.CONFIG)
    if not importlib.util.find_spec("apache_beam"):
        raise InputError("Apache Beam is not installed. Install this package's `beam` extra: pip install '.[beam]'")
    from tcv_keras.pipeline import run_pipeline

    run_pipeline(arguments[0], run, data, COMMAND.columns(), COMMAND.required("out"), arguments[1:])


if __name__ == "__main__":
    COMMAND.run(main)
