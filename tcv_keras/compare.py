"""usage: tcv compare OLD NEW [--data=FILE] [--out=FILE]

Says whether the classifier in the run NEW is better than that in OLD, on labelled texts that neither has learned.
Without --data, it takes the runs' own test rows. Prints the verdict, the gain with its interval and the classes that
gained and lost, as JSON, and writes the answers that changed to a sheet.
"""

from tcv_keras.api import load
from tcv_keras.cli.command import Command, print_json
from tcv_keras.errors import InputError
from tcv_keras.runs.run import Run

COMMAND = Command(__doc__)
COMMAND.add("data", str, "Labelled texts to compare on.")
COMMAND.add("out", str, "The .csv, .tsv, .xlsx or .jsonl file of changes. Default: changed.csv.")
COMMAND.add("overwrite", bool, "Replace the file in --out.", False)
COMMAND.add("min_precision", float, "The precision at which to say how much each run routes.", 0.9)
COMMAND.add_rename()
COMMAND.add_columns(labelled=True)


def main(runs: list[str]) -> None:
    if len(runs) != 2:
        raise InputError("Give two run folders, the old one first.")
    given: dict = {name: COMMAND.flags[name].value for name in ("data", "out", "overwrite", "rename", "min_precision")}
    old, new = (Run(each).folder for each in runs)  # A wrong path need not wait for TensorFlow.
    print_json(load(new).compare(old, **given, columns=COMMAND.columns(), **vars(COMMAND.dialect())))


if __name__ == "__main__":
    COMMAND.run(main)
