"""usage: tcv kb build SOURCE... --out=DIR
       tcv kb show TERM [--kb=SOURCE]
       tcv kb check [--kb=SOURCE] [--data=FILE]

build compiles and merges taxonomies, and show prints a term's concepts. check lists the terms that were left out,
and says how much of the texts in --data is covered. A source is wordnet, hearst or a file. Write probase:FILE when
the concept comes first and table:FILE when the instance does, if the file does not tell.
"""

import itertools
from pathlib import Path

from tcv_keras.cli.command import Command, print_json
from tcv_keras.cli.training_flags import add_settings, knowledge_folder, knowledge_settings
from tcv_keras.errors import InputError
from tcv_keras.knowledge.columns import ColumnFlags
from tcv_keras.plan.settings import KnowledgeSettings
from tcv_keras.startup import load_tensorflow

COMMAND = Command(__doc__)
COMMAND.add("out", str, "The folder to compile into.")
COMMAND.add("overwrite", bool, "Replace the knowledge base in --out.", False)
COMMAND.add(
    "kb", str, "What to show or check: sources with commas between, or a compiled folder.", KnowledgeSettings.kb
)
add_settings(COMMAND, *ColumnFlags._fields, "typical_concepts")
COMMAND.add("data", str, "A file of texts, whose coverage check measures.")
COMMAND.add_columns(labelled=False)
COMMAND.add_data_dir()


def main(arguments: list[str]) -> None:
    action, *names = arguments or [""]
    if action != "check" and (action not in ("build", "show") or not names):
        raise InputError("Write `tcv kb build SOURCE... --out=DIR`, `tcv kb show TERM` or `tcv kb check --kb=SOURCE`.")
    flags = COMMAND.flags
    if action == "check" and names and flags["kb"].present:
        raise InputError(f"Unexpected argument {names[0]!r}. Give a file of texts with --data.")
    data_dir, columns = COMMAND.data_dir(), ColumnFlags.of(flags)
    typical_concepts, dialect = knowledge_settings(COMMAND).typical_concepts, COMMAND.dialect()
    out = Path(COMMAND.required("out")).expanduser() if action == "build" else None
    texts = (text for (text,) in COMMAND.texts([])) if action == "check" and flags.data else None
    first = [] if texts is None else list(itertools.islice(texts, 1))  # A bad file is refused before compiling.
    load_tensorflow()
    from tcv_keras.inference.entities import describe_term, measure_gaps
    from tcv_keras.knowledge.sources import build_knowledge_base, check_sources
    from tcv_keras.knowledge.store import KnowledgeBase

    if out:
        print_json(
            build_knowledge_base(names, out, data_dir, flags.overwrite, typical_concepts, columns, dialect=dialect)
        )
    elif action == "check":
        sources = names if len(names) > 1 else [*names, flags.kb][0]
        knowledge, found = check_sources(sources, data_dir, typical_concepts, columns, dialect=dialect)
        print_json(
            found | ({} if texts is None else {"coverage": measure_gaps(knowledge, itertools.chain(first, texts))})
        )
    elif shown := describe_term(KnowledgeBase.open(knowledge_folder(COMMAND)), " ".join(names)):
        print_json(shown)
    else:
        raise InputError(f"{' '.join(names)!r} is not an entity of {flags.kb}. Try another spelling, or another --kb.")


if __name__ == "__main__":
    COMMAND.run(main)
