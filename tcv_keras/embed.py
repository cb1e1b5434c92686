"""usage: tcv embed --run=RUN [TEXT... | --data=FILE] [--out=FILE.npy] [--nearest=N [--among=FILE]]

Prints one JSON line for each text with its vector, or with its nearest texts and concepts.
"""

from pathlib import Path

from tcv_keras.api import load
from tcv_keras.cli.command import Command, print_json_lines
from tcv_keras.data.user_files import stream_texts
from tcv_keras.errors import InputError
from tcv_keras.files.arrays import write_rows

COMMAND = Command(__doc__)
COMMAND.add("run", str, "The folder that `tcv train` wrote.")
COMMAND.add("out", str, "Write the vectors to this .npy file instead.")
COMMAND.add("nearest", int, "List this many nearest texts and concepts instead of the vector.")
COMMAND.add("among", str, "The file whose texts --nearest searches. Default: the sample of texts kept in the run.")
COMMAND.add_texts()


def main(arguments: list[str]) -> None:
    flags = COMMAND.flags
    if flags.out and (flags.nearest is not None or not flags.out.endswith(".npy")):
        raise InputError("--out takes a name that ends in .npy, and no --nearest. For JSON lines, redirect the output.")
    if flags.among and flags.nearest is None:
        raise InputError("--among goes with --nearest=N. Add that flag.")
    model = load(COMMAND.required("run"))
    texts = (text for (text,) in COMMAND.texts(arguments, config=model.config))
    if flags.nearest is not None:
        rows = stream_texts(flags.among, COMMAND.columns(model.config), pairs=False, dialect=COMMAND.dialect())
        among = (text for (text,) in rows) if flags.among else None
        print_json_lines(model.nearest(texts, flags.nearest, among))
    elif flags.out:
        write_rows(
            Path(flags.out).expanduser(),
            (vectors for _, vectors in model.stream_vectors(texts)),
            model.embed([]).shape[1],
        )
    else:
        print_json_lines(model.vector_rows(texts))


if __name__ == "__main__":
    COMMAND.run(main)
