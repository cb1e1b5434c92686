"""usage: tcv conceptualize [--kb=SOURCE] [TEXT... | --data=FILE]

Prints one JSON line for each text, with its entities, the concept chosen for each, and the other candidates.
"""

from pathlib import Path

from tcv_keras.cli import Command, print_json_lines
from tcv_keras.startup import load_tensorflow
from tcv_keras.training.recipes import Recipe

COMMAND = Command(__doc__)
COMMAND.add("kb", str, "wordnet, hearst, a taxonomy file or a compiled folder. Commas merge.", Recipe.kb)
COMMAND.add("data_dir", str, "A folder with the taxonomies' original files.")
COMMAND.add("unambiguous_percent", int, "Entities of a text that count as unambiguous.", Recipe.unambiguous_percent)
COMMAND.add("sense_prior", bool, "Weigh equation 2 by how likely each sense is.", Recipe.sense_prior)
COMMAND.add("all_vote", bool, "Let vague entities support one another's senses too.", Recipe.all_vote)
COMMAND.add_texts()


def main(arguments: list[str]) -> None:
    flags = COMMAND.flags
    recipe = Recipe(kb=flags.kb, unambiguous_percent=flags.unambiguous_percent, sense_prior=flags.sense_prior)
    texts = (text for (text,) in COMMAND.texts(arguments))
    load_tensorflow()
    from tcv_keras.knowledge.sources import load_knowledge_base
    from tcv_keras.layers.conceptualizer import Conceptualizer
    from tcv_keras.models.conceptualizing import EntityDescriber

    knowledge = load_knowledge_base(recipe.kb, flags.data_dir and Path(flags.data_dir).expanduser())
    conceptualizer = Conceptualizer(
        knowledge, recipe.top_concepts, recipe.unambiguous_percent, recipe.sense_prior, flags.all_vote
    )
    print_json_lines(EntityDescriber(conceptualizer).describe(texts))


if __name__ == "__main__":
    COMMAND.run(main)
