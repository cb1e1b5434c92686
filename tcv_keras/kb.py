"""usage: tcv kb build SOURCE... --out=DIR
       tcv kb show TERM [--kb=SOURCE]

Compiles and merges taxonomies, or prints a term's concepts. A source is wordnet, hearst or a file. Write
probase:FILE when the concept comes first and table:FILE when the instance does, if the file does not tell.
"""

from pathlib import Path

from tcv_keras.cli import Command, print_json
from tcv_keras.errors import InputError
from tcv_keras.recipes import Recipe
from tcv_keras.startup import load_tensorflow
from tcv_keras.training_flags import add_setting

COMMAND = Command(__doc__)
COMMAND.add("out", str, "The folder to compile into.")
COMMAND.add("overwrite", bool, "Replace the knowledge base in --out.", False)
COMMAND.add("kb", str, "Where to look the term up: sources with commas between, or a compiled folder.", Recipe.kb)
add_setting(COMMAND, "typical_concepts")
COMMAND.add_data_dir()
COMMAND.add_dialect()


def main(arguments: list[str]) -> None:
    if len(arguments) < 2 or arguments[0] not in ("build", "show"):
        raise InputError("Write `tcv kb build SOURCE... --out=DIR` or `tcv kb show TERM`.")
    flags = COMMAND.flags
    data_dir = COMMAND.data_dir()
    typical_concepts = Recipe(typical_concepts=flags.typical_concepts).typical_concepts  # Checks its range.
    out = Path(COMMAND.required("out")).expanduser() if arguments[0] == "build" else None
    load_tensorflow()
    from tcv_keras.knowledge.sources import build_knowledge_base, load_knowledge_base
    from tcv_keras.models.conceptualizing import describe_term

    if out:
        print_json(build_knowledge_base(arguments[1:], out, data_dir, flags.overwrite, typical_concepts))
        return
    term = " ".join(arguments[1:])
    if not (found := describe_term(load_knowledge_base(flags.kb, data_dir, typical_concepts), term)):
        raise InputError(f"{term!r} is not an entity of {flags.kb}. Try another spelling, or another --kb.")
    print_json(found)


if __name__ == "__main__":
    COMMAND.run(main)
