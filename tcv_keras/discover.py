"""usage: tcv discover --data=FILE --out=SHEET [--count=N] [--kb=SOURCE] [--run=RUN]

Groups texts without labels by their meaning, and shows the groups on a page beside the sheet. The sheet has the texts
to label first. Fill in its label column, and give it to `tcv train --data`.
With --run, it groups the texts that the model declines, and tells new subjects from texts that are only vague.
"""

from tcv_keras.api import discover
from tcv_keras.cli.command import Command, print_brief_json
from tcv_keras.cli.training_flags import add_settings
from tcv_keras.knowledge.columns import ColumnFlags

_SHOWN_GROUPS = 15

COMMAND = Command(__doc__)
COMMAND.add("data", str, "The texts, in any format that `tcv train` reads.")
COMMAND.add("out", str, "The .csv, .tsv, .xlsx or .jsonl file to write. The page gets its name, ending in .html.")
COMMAND.add("count", int, "How many texts to label.", 300)
COMMAND.add("groups", int, "How many groups to show. Default: the square root of the number of texts, up to 100.")
COMMAND.add(
    "kb", str, "The knowledge base whose concepts and entities name the groups. Default: wordnet, or the run's."
)
add_settings(COMMAND, *ColumnFlags._fields)
COMMAND.add("run", str, "The folder that `tcv train` wrote. Its threshold is 0.5 unless you give one.")
COMMAND.add_declining()
COMMAND.add_untuned_encoder()
COMMAND.add("overwrite", bool, "Replace the sheet and the page.", False)
COMMAND.add_columns(labelled=False)
COMMAND.add_data_dir()


def main(_: list[str]) -> None:
    data, out = map(COMMAND.required, ("data", "out"))
    given: dict = {
        name: COMMAND.flags[name].value for name in ("count", "groups", "kb", "run", "encoder", "overwrite", "data_dir")
    }
    given |= ColumnFlags.of(COMMAND.flags)._asdict()
    found = discover(data, out, columns=COMMAND.columns(), **given, **COMMAND.declining(), **vars(COMMAND.dialect()))
    # The page has them all. New subjects go first, since they are what a run's owner looks for.
    groups = sorted(found.pop("groups"), key=lambda group: group.get("kind") != "new_subject")
    shown = [{key: group[key] for key in ("name", "texts", "kind") if key in group} for group in groups[:_SHOWN_GROUPS]]
    print_brief_json(found | {"group_count": len(groups), "groups": shown})


if __name__ == "__main__":
    COMMAND.run(main, takes_arguments=False)
