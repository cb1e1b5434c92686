"""usage: tcv evaluate --run=RUN --data=FILE

Prints a run's metrics on labelled texts, or on pairs with scores, as JSON. Rows that repeat a learned text, word for
word or nearly, count only in all_rows. That is the figure for a random sample of real traffic.
With --min_precision or --threshold, it adds the precision and coverage of the answers. A text with no label, or with
one that the model lacks, then counts as one that should not be answered.
"""

from tcv_keras.api import load
from tcv_keras.cli.command import Command, print_json

COMMAND = Command(__doc__)
COMMAND.add("run", str, "The folder that `tcv train` wrote.")
COMMAND.add("data", str, "The file to score, in any format that `tcv train` reads.")
COMMAND.add_declining()
COMMAND.add("thresholds", bool, "Add the thresholds for the precisions that this file can show.", False)
COMMAND.add_rename()
COMMAND.add_columns(labelled=True)


def main(_: list[str]) -> None:
    data, declining = COMMAND.required("data"), COMMAND.declining()
    model = load(COMMAND.required("run"))
    reading = {"columns": COMMAND.columns(), "rename": COMMAND.flags.rename, **vars(COMMAND.dialect())}
    print_json(model.evaluate(data, thresholds=COMMAND.flags.thresholds, **declining, **reading))


if __name__ == "__main__":
    COMMAND.run(main, takes_arguments=False)
