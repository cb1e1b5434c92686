"""usage: tcv monitor --run=RUN --data=FILE [--date_column=NAME] [--out=SHEET] [--audited=SHEET,...]

Says whether new texts still look like those that the model was measured on, and what has changed. It needs no labels.
--out draws a sheet of routed texts. Fill in its label column and give it as --audited, with those of earlier weeks, to
learn the precision. With --min_precision, those sheets also give the threshold that now keeps it.
"""

from tcv_keras.api import load
from tcv_keras.cli.command import Command, print_brief_json, split_paths

COMMAND = Command(__doc__)
COMMAND.add("run", str, "The folder that `tcv train` wrote. Its threshold is 0.5 unless you give one.")
COMMAND.add("data", str, "The new texts.")
COMMAND.add("date_column", str, "The column of the dates, to see the change over time.")
COMMAND.add_declining()
COMMAND.add("out", str, "The .csv, .tsv, .xlsx or .jsonl file of routed texts to check.")
COMMAND.add("count", int, "How many texts to check.", 100)
COMMAND.add("overwrite", bool, "Replace the file in --out.", False)
COMMAND.add("audited", list, "Sheets from --out whose labels are filled in, with commas between them.")
COMMAND.add_untuned_encoder()
COMMAND.add_columns(labelled=False)


def main(_: list[str]) -> None:
    flags, (run, data), declining = COMMAND.flags, map(COMMAND.required, ("run", "data")), COMMAND.declining()
    given: dict = {name: flags[name].value for name in ("date_column", "out", "count", "overwrite", "encoder")}
    audited = [path for paths in flags.audited or () for path in split_paths(paths)]
    reading = {"columns": COMMAND.columns(), **vars(COMMAND.dialect())}
    print_brief_json(load(run).monitor(data, audited=audited, **given, **declining, **reading))


if __name__ == "__main__":
    COMMAND.run(main, takes_arguments=False)
