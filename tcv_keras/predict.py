"""usage: tcv predict --run=RUN [--explain] [--top=N] [--min_precision=P] [TEXT... | --data=FILE] [--out=FILE]

Prints one JSON line for each text, in order. A relatedness model takes texts two at a time, or lines with a tab.
With --out, it writes the rows of --data instead, with the answers as further columns.
With --min_precision or --threshold, the label is null where the model is unsure, or the text is unlike any in training.
"""

import functools
from collections.abc import Callable
from pathlib import Path

from tcv_keras.answering.engines import file_answerer, is_tflite_file
from tcv_keras.api import load
from tcv_keras.cli.command import Command, print_json_lines
from tcv_keras.data.answer_sheets import sheet_of_file, sheet_of_texts, write_answers
from tcv_keras.tables.sheets import check_sheet_path

COMMAND = Command(__doc__)
COMMAND.add("run", str, "The folder that `tcv train` wrote, or a .tflite file.")
COMMAND.add("explain", bool, "Add the words and concepts that drove each answer.", False)
COMMAND.add("top", int, "Give this many of the likeliest labels.", 1)
COMMAND.add_declining()
COMMAND.add("out", str, "The .csv, .tsv, .xlsx or .jsonl file to write.")
COMMAND.add("overwrite", bool, "Replace the file in --out.", False)
COMMAND.add_texts()


def main(arguments: list[str]) -> None:
    flags = COMMAND.flags
    out = Path(flags.out).expanduser() if flags.out else None
    if out:
        check_sheet_path(out, flags.overwrite, flags.data)
    run, declining = Path(COMMAND.required("run")).expanduser(), COMMAND.declining()
    if is_tflite_file(run):
        file = file_answerer(run, declining | {"explain": flags.explain})
        answer: Callable = functools.partial(file.stream, top=flags.top)
        pairs, config = len(file.inputs) > 1, None
    else:
        model = load(run)
        answer = functools.partial(model.stream, explain=flags.explain, top=flags.top, **declining)
        pairs, config = model.takes_pairs, model.config
    texts = COMMAND.texts(arguments, pairs, config)
    if not out:
        print_json_lines(answer(texts))
    elif flags.data in (None, "", "-"):
        write_answers(out, sheet_of_texts(texts, pairs), answer)
    else:
        write_answers(out, sheet_of_file(flags.data, COMMAND.columns(config), pairs, dialect=COMMAND.dialect()), answer)


if __name__ == "__main__":
    COMMAND.run(main)
