"""The command `tcv`, which hands over to the module that its first argument names."""

import runpy
import sys

from tcv_keras.process.interrupts import exit_at_interrupt

_USAGE = """usage: tcv COMMAND [FLAGS]

  discover       group texts that have no labels, and choose those to label first
  train          train a model and export it
  predict        label texts, or score pairs
  evaluate       score a run on a labelled file
  compare        say whether a new run is better than an old one
  review         list the texts most worth labelling, or the labels most likely wrong
  monitor        say whether new texts still look like those that a model was measured on
  update         give a classifier another knowledge base, without training
  embed          write text vectors, or list nearest texts and concepts
  conceptualize  show the entities of texts and their concepts
  export         write a SavedModel, a TFLite file or a web page
  serve          answer over HTTP, as TF Serving does
  kb             compile a knowledge base, look a term up, or propose changes to your list
  ablate         compare knowledge bases, or the values of any setting
  beam           conceptualize or embed a corpus with Apache Beam
  cache          show how much disk the cache takes, or clear it

`tcv COMMAND --help` lists a command's flags. `python -m tcv_keras.COMMAND` is the same command.
"""
_COMMANDS = [line.split()[0] for line in _USAGE.splitlines() if line.startswith("  ")]


def main() -> None:
    name = sys.argv.pop(1) if len(sys.argv) > 1 else "--help"
    if name in _COMMANDS:
        exit_at_interrupt()
        runpy.run_module(f"tcv_keras.{name}", run_name="__main__")
    elif name in ("-h", "--help", "help"):
        print(_USAGE.strip())
    else:
        sys.exit(f"Error: There is no command {name!r}. Choose from {', '.join(_COMMANDS)}.")


if __name__ == "__main__":
    main()
