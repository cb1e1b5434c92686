"""usage: tcv export --run=RUN [--format=saved_model|tflite|web] [--portable] [--out=PATH]

Writes an artifact that takes raw text, checks it against the model, and prints its size, latency and agreement.
"""

from pathlib import Path
from typing import Any

from tcv_keras.api import load
from tcv_keras.cli.command import Command, print_json
from tcv_keras.export.request import DEFAULT_MAX_BYTES, Request
from tcv_keras.export.web_runtime import INSTALL_COMMAND

COMMAND = Command(__doc__)
COMMAND.add("run", str, "The folder that `tcv train` wrote.")
COMMAND.add(
    "format", str, "saved_model, tflite or web. Default: tflite with --portable or a .tflite file, else saved_model."
)
COMMAND.add(
    "out", str, "The folder of numbered versions, the .tflite file, or the page's folder. Default: inside the run."
)
COMMAND.add("overwrite", bool, "Replace the TFLite file or the page in --out, even if it is from another run.", False)
COMMAND.add("quantize", str, "For TFLite and the web: int8, or none for float32.", "int8")
COMMAND.add("max_size_mb", float, "For TFLite and the web: prune the vocabulary and the knowledge base to this size.")
COMMAND.add(
    "portable", bool, "For TFLite: a fixed input and numeric outputs, as Android, iOS and browsers need.", False
)
COMMAND.add(
    "max_bytes", int, f"For --portable and the web: the longest text, in UTF-8 bytes. Default: {DEFAULT_MAX_BYTES}."
)
COMMAND.add(
    "web_runtime",
    str,
    f"For the web: a folder in which you ran `{INSTALL_COMMAND}`. The page then has its own copy of that runtime. "
    "Default: visitors load it from jsDelivr.",
)
COMMAND.add("title", str, "For the web: the page's heading.")
COMMAND.add("description", str, "For the web: a sentence below the heading. Default: one that names the labels.")
COMMAND.add("example", list, "For the web: a text that visitors can try. Repeat it for more.")
COMMAND.add_declining()


def main(_: list[str]) -> None:
    run = COMMAND.required("run")
    options: dict[str, Any] = {name: COMMAND.flags[name].value for name in COMMAND.flags if name != "run"}
    Request.of(Path(run), **options)  # Bad flags are refused before the model is loaded.
    print_json(load(run).export(**options))


if __name__ == "__main__":
    COMMAND.run(main, takes_arguments=False)
