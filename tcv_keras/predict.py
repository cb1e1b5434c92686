"""usage: tcv predict --run=RUN [--explain] [TEXT... | --data=FILE]

Prints one JSON line for each text, in order. A relatedness model takes texts two at a time, or lines with a tab.
"""

from tcv_keras.api import load
from tcv_keras.cli import Command, print_json_lines

COMMAND = Command(__doc__)
COMMAND.add("run", str, "The folder that `tcv train` wrote.")
COMMAND.add("explain", bool, "Add the words and concepts that drove each answer.", False)
COMMAND.add_texts()


def main(arguments: list[str]) -> None:
    model = load(COMMAND.required("run"))
    print_json_lines(model.stream(COMMAND.texts(arguments, model.takes_pairs, model.config), COMMAND.flags.explain))


if __name__ == "__main__":
    COMMAND.run(main)
