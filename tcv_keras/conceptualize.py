"""usage: tcv conceptualize [--kb=SOURCE] [TEXT... | --data=FILE]

Prints one JSON line for each text, with its entities, the concept chosen for each, and the other candidates.
"""

from tcv_keras.cli import Command, print_json_lines
from tcv_keras.startup import load_tensorflow
from tcv_keras.training.recipes import Recipe
from tcv_keras.training_flags import add_setting

COMMAND = Command(__doc__)
COMMAND.add_data_dir()
for setting in ("kb", "unambiguous_percent", "sense_prior", "all_vote"):
    add_setting(COMMAND, setting)
COMMAND.add_texts()


def main(arguments: list[str]) -> None:
    flags = COMMAND.flags
    recipe = Recipe(kb=flags.kb, unambiguous_percent=flags.unambiguous_percent, sense_prior=flags.sense_prior)
    texts = (text for (text,) in COMMAND.texts(arguments))
    load_tensorflow()
    from tcv_keras.knowledge.sources import load_knowledge_base
    from tcv_keras.layers.conceptualizer import Conceptualizer
    from tcv_keras.models.conceptualizing import EntityDescriber

    knowledge = load_knowledge_base(recipe.kb, COMMAND.data_dir())
    conceptualizer = Conceptualizer(
        knowledge, recipe.top_concepts, recipe.unambiguous_percent, recipe.sense_prior, flags.all_vote
    )
    print_json_lines(EntityDescriber(conceptualizer).describe(texts))


if __name__ == "__main__":
    COMMAND.run(main)
