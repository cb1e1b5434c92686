"""usage: tcv update --run=RUN --kb=NEW --out=NEW_RUN

Gives a classifier another knowledge base, without training and without its training data. Prints what changed, and
how many held-out answers changed with it. The old run stays as it is.
"""

from pathlib import Path

from tcv_keras.api import load
from tcv_keras.cli.command import Command, print_json
from tcv_keras.cli.training_flags import add_settings
from tcv_keras.knowledge.columns import ColumnFlags
from tcv_keras.runs.draft import refuse_as_update

COMMAND = Command(__doc__)
COMMAND.add("run", str, "The folder that `tcv train` wrote.")
COMMAND.add("kb", str, "All the sources that the model is to know, such as wordnet,products.csv.")
COMMAND.add("out", str, "The folder of the new run.")
COMMAND.add("overwrite", bool, "Replace the run in --out.", False)
add_settings(COMMAND, *ColumnFlags._fields)
COMMAND.add_dialect()
COMMAND.add_data_dir()


def main(_: list[str]) -> None:
    flags = COMMAND.flags
    run, kb, out = map(COMMAND.required, ("run", "kb", "out"))
    refuse_as_update(Path(out).expanduser(), Path(run).expanduser(), flags.overwrite)  # Before the model is loaded.
    reading = ColumnFlags.of(flags)._asdict() | vars(COMMAND.dialect())
    updated = load(run).update(kb, out, flags.overwrite, COMMAND.data_dir(), **reading)
    print_json({"path": str(updated.run)} | updated.metrics["update"])


if __name__ == "__main__":
    COMMAND.run(main, takes_arguments=False)
