"""usage: tcv serve --run=RUN [--host=HOST] [--port=PORT] [--min_precision=P]

Answers over HTTP in the REST protocol of TF Serving, and takes up a new version of the run or .tflite file by itself.
"""

import asyncio
from pathlib import Path

from tcv_keras.answering.engines import file_answerer, is_tflite_file
from tcv_keras.cli.command import Command
from tcv_keras.serving.served import Served, served_run
from tcv_keras.serving.server import Server

COMMAND = Command(__doc__)
COMMAND.add("run", str, "The folder that `tcv train` wrote, or a .tflite file.")
COMMAND.add("host", str, "The address to listen at. With 0.0.0.0, other machines can ask too.", "127.0.0.1")
COMMAND.add("port", int, "The port to listen at, or 0 for any free one.", 8501)
COMMAND.add("model_name", str, "The model's name in the address.", "tcv")
COMMAND.add_declining()


def main(_: list[str]) -> None:
    flags, path, declining = COMMAND.flags, Path(COMMAND.required("run")).expanduser(), COMMAND.declining()
    is_file = is_tflite_file(path)

    def load(version: int) -> Served:
        if is_file:
            return Served(file_answerer(path, declining), version + 1)
        return served_run(path, declining)

    asyncio.run(Server(path, flags.model_name, load).run(flags.host or "127.0.0.1", flags.port))


if __name__ == "__main__":
    COMMAND.run(main, takes_arguments=False)
