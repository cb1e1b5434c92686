"""usage: tcv conceptualize [--kb=SOURCE] [TEXT... | --data=FILE]

Prints one JSON line for each text, with its entities, the concept chosen for each, and the other candidates.
"""

from tcv_keras.cli.command import Command, print_json_lines
from tcv_keras.cli.training_flags import add_conceptualizing, conceptualizing_recipe
from tcv_keras.knowledge.columns import ColumnFlags
from tcv_keras.startup import load_tensorflow

COMMAND = Command(__doc__)
COMMAND.add_data_dir()
add_conceptualizing(COMMAND)
COMMAND.add_texts()


def main(arguments: list[str]) -> None:
    recipe = conceptualizing_recipe(COMMAND)
    texts = (text for (text,) in COMMAND.texts(arguments))
    load_tensorflow()
    from tcv_keras.inference.entities import EntityDescriber
    from tcv_keras.knowledge.sources import load_knowledge_base
    from tcv_keras.layers.conceptualizer import Conceptualizer

    knowledge = load_knowledge_base(recipe.kb, COMMAND.data_dir(), columns=ColumnFlags.of(recipe))
    conceptualizer = Conceptualizer(knowledge, *recipe.conceptualizing)
    print_json_lines(EntityDescriber(conceptualizer).describe(texts))


if __name__ == "__main__":
    COMMAND.run(main)
