"""The little English grammar that entity matching needs."""

# The function words include the pieces that the tokeniser cuts contractions into.
FUNCTION_WORDS = frozenset([
    "a", "an", "the", "this", "that", "these", "those", "some", "any", "each", "every", "either", "neither", "no",
    "none", "all", "both", "such", "another", "other", "i", "me", "my", "mine", "myself", "you", "your", "yours",
    "yourself", "he", "him", "his", "himself", "she", "her", "hers", "herself", "it", "its", "itself", "we", "us",
    "our", "ours", "ourselves", "they", "them", "their", "theirs", "themselves", "one", "ones", "who", "whom", "whose",
    "which", "what", "when", "where", "why", "how", "there", "here", "then", "than", "so", "too", "not", "nor", "and",
    "or", "but", "if", "because", "as", "while", "although", "though", "whether", "unless", "until", "since", "of",
    "in", "on", "at", "by", "for", "from", "to", "with", "without", "within", "into", "onto", "upon", "about", "above",
    "below", "over", "under", "between", "among", "through", "during", "before", "after", "against", "along", "across",
    "around", "behind", "beside", "besides", "near", "off", "out", "up", "down", "per", "via", "like", "also", "just",
    "very", "more", "most", "much", "many", "am", "is", "are", "was", "were", "be", "been", "being", "do", "does",
    "did", "doing", "have", "has", "had", "having", "can", "could", "may", "might", "must", "shall", "should", "will",
    "would", "s", "t", "d", "m", "n", "ll", "re", "ve", "ca", "wo", "don", "doesn", "didn", "isn", "aren", "wasn",
    "weren", "hasn", "haven", "hadn", "couldn", "shouldn", "wouldn", "ain",
])  # fmt: skip

_IRREGULAR_PLURALS = {
    "child": "children", "person": "people", "foot": "feet", "tooth": "teeth", "goose": "geese",
    "mouse": "mice", "louse": "lice", "ox": "oxen", "criterion": "criteria", "phenomenon": "phenomena",
    "cactus": "cacti", "fungus": "fungi", "nucleus": "nuclei", "stimulus": "stimuli", "alumnus": "alumni",
    "bacterium": "bacteria", "medium": "media", "index": "indices", "matrix": "matrices", "larva": "larvae",
    "quiz": "quizzes",
}  # fmt: skip
_IRREGULAR_SINGULARS = {plural: singular for singular, plural in _IRREGULAR_PLURALS.items()}
# These look like the plurals of other words, and mean something else.
_FALSE_PLURALS = frozenset([
    "news", "goods", "means", "series", "species", "lens", "canvas", "atlas", "alias", "bias", "chaos", "odds",
    "thanks", "customs", "earnings", "savings", "premises", "shorts", "glasses", "physics", "graphics", "electronics",
    "economics", "politics", "ethics", "athletics", "analytics", "logistics", "diabetes", "herpes", "rabies", "media",
    "abdomen", "specimen", "regimen", "ramen",
])  # fmt: skip
_VOWELS = "aeiou"


def _ends_in_consonant_and_y(word: str) -> bool:
    return len(word) > 1 and word[-1] == "y" and word[-2] not in _VOWELS


def plurals(word: str) -> list[str]:
    """The plurals that a noun may have. The first is also a verb's third person."""
    if word.endswith("sis"):
        return [word[:-2] + "es"]
    if word.endswith(("s", "x", "z", "ch", "sh")):
        forms = [word + "es"]
    elif _ends_in_consonant_and_y(word):
        forms = [word[:-1] + "ies"]
    else:
        forms = [word + "s"]
    if word.endswith(("ato", "ero", "cho", "ano", "edo", "ito", "go")):
        forms.append(word + "es")
    if word.endswith(("lf", "af", "ief", "arf", "ife")):
        forms.append(word[: word.rindex("f")] + "ves")
    if word.endswith("man"):
        forms.append(word[:-3] + "men")
    if word in _IRREGULAR_PLURALS:
        forms.append(_IRREGULAR_PLURALS[word])
    return forms


def inflected(word: str) -> list[str]:
    """The plurals by which a listed word may be found."""
    if len(word) < 2 or not word[-1].isalpha() or not word.isascii():
        return []
    return [form for form in plurals(word) if form not in _FALSE_PLURALS]


def singulars(word: str) -> list[str]:
    """The nouns that a word may be the plural of. Without a dictionary, "lenses" gives both "lense" and "lens"."""
    if word in _FALSE_PLURALS or word.endswith(("ss", "us", "is")):
        return []
    forms = [word[:-1], word[:-3] + "y", word[:-3] + "f", word[:-3] + "fe", word[:-3] + "man"]
    if word.endswith(("sses", "uses", "nses", "xes", "zes", "ches", "shes", "oes")):
        forms.append(word[:-2])
    if word.endswith(("oses", "yses", "heses", "stases")):
        forms.append(word[:-2] + "is")
    forms.append(_IRREGULAR_SINGULARS.get(word, ""))
    return [form for form in forms if word in inflected(form)]


def with_suffix(word: str, suffix: str) -> str:
    """Adds -ed, -ing, -er or -est by the regular spelling rules."""
    if suffix != "ing" and _ends_in_consonant_and_y(word):
        return word[:-1] + "i" + suffix
    if word.endswith("e") and not (suffix == "ing" and word.endswith("ee")):
        return word[:-1] + suffix
    return word + suffix
