"""usage: tcv export --run=RUN [--format=saved_model|tflite] [--out=PATH]

Writes an artifact that takes raw text, checks it against the model, and prints its size, latency and agreement.
"""

from tcv_keras.api import load
from tcv_keras.cli import Command, print_json

COMMAND = Command(__doc__)
COMMAND.add("run", str, "The folder that `tcv train` wrote.")
COMMAND.add("format", str, "saved_model or tflite. Default: saved_model, unless --out ends in .tflite.")
COMMAND.add("out", str, "The folder of numbered versions, or the .tflite file. Default: inside the run.")
COMMAND.add("quantize", str, "For TFLite: int8, or none for float32.", "int8")
COMMAND.add("max_size_mb", float, "For TFLite: prune the vocabulary and the knowledge base to this size.")


def main(_: list[str]) -> None:
    flags = COMMAND.flags
    print_json(load(COMMAND.required("run")).export(flags.out, flags.format, flags.quantize, flags.max_size_mb))


if __name__ == "__main__":
    COMMAND.run(main, takes_arguments=False)
