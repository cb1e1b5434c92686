"""usage: tcv conceptualize [--kb=SOURCE] [TEXT... | --data=FILE]

Prints one JSON line for each text, with its entities, the concept chosen for each, and the other candidates.
"""

from tcv_keras.cli.command import Command, print_json_lines
from tcv_keras.cli.training_flags import CONCEPTUALIZING, add_settings, knowledge_folder, knowledge_settings

COMMAND = Command(__doc__)
COMMAND.add_data_dir()
add_settings(COMMAND, *CONCEPTUALIZING)
COMMAND.add_texts()


def main(arguments: list[str]) -> None:
    settings = knowledge_settings(COMMAND)
    texts = (text for (text,) in COMMAND.texts(arguments))
    folder = knowledge_folder(COMMAND)
    from tcv_keras.inference.entities import EntityDescriber
    from tcv_keras.knowledge.store import KnowledgeBase

    print_json_lines(EntityDescriber.of(KnowledgeBase.open(folder), *settings.conceptualizing).describe(texts))


if __name__ == "__main__":
    COMMAND.run(main)
