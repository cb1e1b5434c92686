"""usage: tcv kb build SOURCE... --out=DIR
       tcv kb show TERM [--kb=SOURCE]
       tcv kb check [--kb=SOURCE] [--data=FILE] [--out=SHEET] [--run=RUN]

build compiles and merges taxonomies, and show prints a term's concepts. check says how much of the texts in --data
your list covers, and which of its terms were left out. With --out, it proposes names to add and terms to remove. Write
yes beside those that you accept, and add the sheet to --kb.
A source is wordnet, hearst or a file. Write probase:FILE when the concept comes first and table:FILE when the instance
does, if the file does not tell.
"""

import dataclasses
import itertools
from pathlib import Path
from typing import Any

from tcv_keras.answering.loaded_run import LoadedRun
from tcv_keras.cli.command import Command, print_brief_json, print_json
from tcv_keras.cli.training_flags import add_settings, knowledge_folder, knowledge_settings
from tcv_keras.data.piles import Pile
from tcv_keras.errors import InputError
from tcv_keras.knowledge.columns import ColumnFlags
from tcv_keras.plan.settings import KnowledgeSettings
from tcv_keras.startup import load_tensorflow
from tcv_keras.tables.sheets import check_sheet_path

COMMAND = Command(__doc__)
COMMAND.add("out", str, "For build, the folder to compile into. For check, the sheet of proposals to write.")
COMMAND.add("overwrite", bool, "Replace what is in --out.", False)
COMMAND.add(
    "kb", str, "What to show or check: sources with commas between, or a compiled folder.", KnowledgeSettings.kb
)
add_settings(COMMAND, *ColumnFlags._fields, "typical_concepts")
COMMAND.add("data", str, "A file of texts, whose coverage check measures.")
COMMAND.add("run", str, "For proposals: a classifier, whose classes become the concepts of the new names.")
COMMAND.add_untuned_encoder()
COMMAND.add("all", bool, "For check: list every term that was left out, and not only the first of your own.", False)
COMMAND.add_columns(labelled=True)
COMMAND.add_data_dir()


def main(arguments: list[str]) -> None:
    action, *names = arguments or [""]
    if action != "check" and (action not in ("build", "show") or not names):
        raise InputError("Write `tcv kb build SOURCE... --out=DIR`, `tcv kb show TERM` or `tcv kb check --kb=SOURCE`.")
    {"build": _build, "show": _show, "check": _check}[action](names)


def _compiling() -> dict[str, Any]:
    typical_concepts, columns = knowledge_settings(COMMAND).typical_concepts, ColumnFlags.of(COMMAND.flags)
    return {
        "data_dir": COMMAND.data_dir(),
        "typical_concepts": typical_concepts,
        "columns": columns,
        "dialect": COMMAND.dialect(),
    }


def _build(sources: list[str]) -> None:
    out, compiling = Path(COMMAND.required("out")).expanduser(), _compiling()
    load_tensorflow()
    from tcv_keras.knowledge.sources import build_knowledge_base

    print_json(build_knowledge_base(sources, out, overwrite=COMMAND.flags.overwrite, **compiling))


def _show(words: list[str]) -> None:
    folder, term = knowledge_folder(COMMAND), " ".join(words)
    from tcv_keras.inference.entities import describe_term
    from tcv_keras.knowledge.store import KnowledgeBase

    if not (shown := describe_term(KnowledgeBase.open(folder), term)):
        raise InputError(f"{term!r} is not an entity of {COMMAND.flags.kb}. Try another spelling, or another --kb.")
    print_json(shown)


def _check(names: list[str]) -> None:
    flags, compiling = COMMAND.flags, _compiling()
    if names and flags["kb"].present:
        raise InputError(f"Unexpected argument {names[0]!r}. Give a file of texts with --data.")
    if (flags.run or flags.encoder) and not flags.out:
        raise InputError("--run and --encoder are for proposals. Give --out the sheet to write, or leave them out.")
    out, loaded = flags.out and Path(flags.out).expanduser(), LoadedRun(flags.run) if flags.run else None
    if out:
        check_sheet_path(out, flags.overwrite, COMMAND.required("data"))
    columns = COMMAND.columns(loaded.run.config if loaded else None)
    columns = dataclasses.replace(columns, label="none") if loaded else columns  # A run's classes go before labels.
    pile = Pile.read(flags.data, columns, COMMAND.dialect()) if out else None
    texts = iter(pile.texts) if pile else (text for (text,) in COMMAND.texts([])) if flags.data else iter(())
    first_text = list(itertools.islice(texts, 1))  # A bad file is refused before compiling.
    load_tensorflow()
    from tcv_keras.inference.entities import measure_gaps
    from tcv_keras.jobs.proposals import write_proposals
    from tcv_keras.knowledge.sources import check_sources

    knowledge, found = check_sources(
        names if len(names) > 1 else [*names, flags.kb][0], lists_all=flags.all, **compiling
    )
    first: dict[str, Any] = {"own_entities": len(knowledge.own_entities)}
    if flags.data:
        first["coverage"] = measure_gaps(knowledge, itertools.chain(first_text, texts))
    if pile and out:
        first["proposals"] = write_proposals(knowledge, pile, loaded, out, flags.encoder)
    print_brief_json(first | found)


if __name__ == "__main__":
    COMMAND.run(main)
