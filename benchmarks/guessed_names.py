"""How often a person's name is taken for a slip of a product's name, and how many real slips are found.

The names are those of the US census of 1990, from the library `names`, half of them first names and half surnames.
The speller is never given that list, but its own lists of words and names have all of the `commonest` too. So `drawn`
takes the names of people drawn at random, and `unlisted` the commonest names that the speller's lists lack, which
only their place in a text can give away. Each name gets an invented product that is one slip from it.
The requests are model-written. Each result is one JSON line.
"""

import random
import string
import tempfile
from collections.abc import Sequence, Set
from pathlib import Path

import common
import names

from tcv_keras.inference.entities import EntityDescriber
from tcv_keras.knowledge.sources import load_knowledge_base
from tcv_keras.text.word_lists import english_words, personal_names

COUNT = 500
RAREST_SHARE = 0.00016  # The file rounds the last 70,000 surnames to 0 per cent, though 11% of people have them.
ABOUT_SOMETHING_ELSE = (
    "Hello, I am {}, where is my invoice?",
    "I was charged twice this month. Mr {}",
    "Please cancel the order. Thanks, {}",
    "The parcel never came.\n\nKind regards\n{}",
    "The refund is late.\n\n{}",
    "hi its {} i forgot my password",
    "{} here. Can I pay by card?",
    "My name is {} and I have moved house.",
    "Dear {}, you sent me the wrong bill.",
    "My daughter {} cannot log in.",
    "Please send the receipt to {} in accounts.",
    "{} from your call centre promised me a refund.",
    "Change the account holder to Dr. {} please.",
    "I spoke with {} on Monday about the fee.",
    "The order is for Peter {}.",
    "Could {} ring me back about the contract?",
)
ABOUT_THE_PRODUCT = (
    "My {} is not working.",
    "{} stops after a minute.",
    "I want to return the {}.",
    "Problem with {}",
    "How do I reset a {}?",
    "Hello, our new {} will not start. Thanks, Anna",
    "Is there an update for {} yet?",
    "hi my {} broke",
    "{}: no lights at all",
    "I bought two, and one {} was dented.",
    "Does {} work abroad?",
    "Which model? {}.",
)


def with_slip(word: str, rng: random.Random) -> str:
    """The word with a letter missing, added or wrong, or with two swapped. The first letter stays."""
    at, letter = rng.randrange(1, len(word) - 1), rng.choice(string.ascii_lowercase)
    start, rest = word[:at], word[at:]
    slips = (start + rest[1:], start + letter + rest, start + letter + rest[1:], start + rest[1::-1] + rest[2:])
    return rng.choice([slip for slip in slips if slip != word])


def census_names(kind: str, known: Set[str], rng: random.Random) -> list[str]:
    """Distinct names of five letters or more."""
    found: dict[str, None] = {}
    for files, total in ((("first:female", "first:male"), COUNT // 2), (("last",), COUNT)):
        rows = [line.lower().split() for file in files for line in Path(names.FILES[file]).read_text().splitlines()]
        shares = [float(row[1]) or RAREST_SHARE for row in rows]
        ranked = sorted(rows, key=lambda row: -float(row[1]))
        for name, *_ in rng.choices(rows, shares, k=10 * COUNT) if kind == "drawn" else ranked:
            if len(found) < total and len(name) > 4 and not (kind == "unlisted" and name in known):
                found[name] = None
    return list(found)


def found_share(describer: EntityDescriber, requests: Sequence[str], pairs: Sequence[tuple[str, str]]) -> float:
    """The share of the requests, each with each pair's word, in which that pair's product is found."""
    texts = (request.format(word.title()) for word, _ in pairs for request in requests)
    products = (product for _, product in pairs for _ in requests)
    rows = zip(describer.describe(texts), products, strict=True)
    hits = sum(any(each.get("name", "").lower() == product for each in row["entities"]) for row, product in rows)
    return hits / len(pairs) / len(requests)


def main() -> None:
    options = common.arguments(__doc__, kinds="commonest,drawn,unlisted", seeds=3)
    known = english_words().keys() | personal_names()
    for kind in options.kinds.split(","):
        for seed in range(options.seeds):
            rng, products = random.Random(seed), list[str]()
            people = census_names(kind, known, rng)
            for name in people:
                while (product := with_slip(name, rng)) in known or product in people or len(product) < 5:
                    pass
                products.append(product)
            with tempfile.TemporaryDirectory() as folder:
                (file := Path(folder, "products.csv")).write_text(
                    "product,category\n" + "".join(f"{product.title()},printer\n" for product in products)
                )
                describer = EntityDescriber.of(load_knowledge_base(str(file)))
            slips = [(with_slip(product, rng), product) for product in products]
            common.report(
                kind,
                seed=seed,
                in_the_spellers_lists=sum(name in known for name in people) / len(people),
                names_taken=found_share(describer, ABOUT_SOMETHING_ELSE, list(zip(people, products, strict=True))),
                slips_found=found_share(describer, ABOUT_THE_PRODUCT, slips),
            )


if __name__ == "__main__":
    main()
