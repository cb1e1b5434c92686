"""The words by which a message shows that the next or the last word is a person's name."""

TITLES = ("mr", "mrs", "ms", "miss", "mx", "dr", "prof", "sir", "herr", "frau", "mme", "madame", "monsieur", "sra")
GREETINGS = ("dear", "hi", "hello", "hey", "hallo", "hola", "bonjour")
CLOSINGS = ("thanks", "thx", "regards", "cheers", "sincerely", "faithfully", "wishes", "yours", "signed")
_RELATIONS = (
    *("wife", "husband", "partner", "son", "daughter", "mother", "father", "mum", "mom", "dad", "brother", "sister"),
    *("uncle", "aunt", "cousin", "friend", "neighbour", "neighbor", "colleague", "boss", "manager", "agent"),
)

# These are tokens, with a space between two of them.
BEFORE_A_NAME = (
    *(*TITLES, *GREETINGS, *CLOSINGS, *_RELATIONS, "am", "' m", "im", "ask", "tell", "attn", "cc"),
    *(f"{title} ." for title in TITLES),
    *(f"{closing} {mark}" for closing in (*CLOSINGS, "best", "you") for mark in ",.!"),
    *(f"{verb} {link}" for verb in ("speak", "spoke", "talk", "talked") for link in ("to", "with")),
    *("thank you", "this is", "name is", "name :", "from :", "behalf of", "name of"),
)
AFTER_A_NAME = ("here", "speaking", "said", "told", "wrote", "promised")
