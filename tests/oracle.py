"""A slow, literal reading of sections 3.2 and 4.1 of the TCV paper, in plain Python, from the raw rows.

It takes from the product only its word lists, the cluster of each concept, and how finely numbers are stored.
"""

import collections
import itertools
import math
import string
import unicodedata
from fractions import Fraction

from tcv_keras.knowledge.packing import SCALE
from tcv_keras.text.english import FUNCTION_WORDS, inflected
from tcv_keras.text.tokens import ABBREVIATIONS

MAXLEN = 5
INVISIBLE = "\u00ad\u200c\u200d\u2060\ufe0f\ufeff"  # The common ones of those that Unicode's folding drops.
SEPARATE_UNFOLDED = dict.fromkeys(map(ord, "™℠®©\u200b\u2012\u2013\u2212"), " ")
UNSPACED = ("CJK", "HIRAGANA", "KATAKANA", "COMBINING KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR")
QUOTES = str.maketrans(dict.fromkeys("‘’‚‛′`ʼ", "'") | dict.fromkeys("“”„‟", '"'))


def tokens(text):
    if isinstance(text, bytes):
        text = text.decode(errors="replace")
    text = unicodedata.normalize("NFKC", text.translate(SEPARATE_UNFOLDED))
    text = unicodedata.normalize("NFKD", text.casefold()).translate(QUOTES)
    text = [char for char in text if char not in INVISIBLE and not "\u0300" <= char <= "\u036f"]
    found = []
    for previous, char, following in zip([" ", *text], text, [*text[1:], " "], strict=False):
        kind = _kind(char)
        if kind == "space" or (kind == "dot" and _kind(following) == "letter"):
            continue
        is_in_run = kind in ("letter", "korean") and _kind(previous) == kind
        if is_in_run or (kind == "mark" and _kind(previous) in ("single", "mark")):
            found[-1] += char
        else:
            found.append(char)
    return found


def _kind(char):
    category, name = unicodedata.category(char), unicodedata.name(char, "")
    if category in ("Cc", "Cf", "Zs", "Zl", "Zp") or char in "-_\u2010\ufffd":
        return "space"
    if name.startswith(UNSPACED):
        return "mark" if category[0] == "M" else "single"
    if name.startswith("HANGUL"):
        return "korean"
    return "dot" if char == "." else "letter" if category[0] in "LNM" else "single"


def sentences(words):
    found = [[]]
    for previous, word in itertools.pairwise(["", *words]):
        found[-1].append(word)
        if word in ("!", "?") or (word == "." and previous not in ABBREVIATIONS):
            found.append([])
    return [sentence for sentence in found if sentence]


class Oracle:
    """`rows` are (instance, concept, count). `central` maps each concept to its cluster's central concept."""

    def __init__(self, rows, central, typical=15, inflections=None):
        self.central, self.typical = central, typical
        self.n = collections.Counter()
        for instance, concept, count in rows:
            words = " ".join(tokens(instance)).strip(" .!?").split()
            if len(words) <= MAXLEN and any(w not in FUNCTION_WORDS and w not in string.punctuation for w in words):
                self.n[" ".join(words), concept] += count
        self.entities = {entity for entity, _ in self.n}
        last_words = sorted({entity.split()[-1] for entity in self.entities})
        lemma = {form: word for word in last_words for form in inflected(word)}
        lemma |= {form: word for form, word in (inflections or {}).items() if word in last_words}
        self.lemma = {form: word for form, word in lemma.items() if FUNCTION_WORDS.isdisjoint((form, word))}
        clusters = set(central.values())
        mentions = collections.Counter()
        for (entity, _), count in self.n.items():
            mentions.update({cluster: count * round(SCALE * p) for cluster, p in self.clusters(entity).items()})
        self._rarity = {cluster: mentions.total() / count for cluster, count in mentions.items()}
        self._stored_similarity = {
            (m, n): round(SCALE * round(self.similarity(m, n), 9)) for m in clusters for n in clusters
        }

    def concept_given_entity(self, concept, entity):
        return self.n[entity, concept] / sum(count for (e, _), count in self.n.items() if e == entity)

    def entity_given_concept(self, entity, concept):
        return self.n[entity, concept] / sum(count for (_, c), count in self.n.items() if c == concept)

    def concepts(self, entity):
        """The typical concepts, by P(c|e) and then alphabetically."""
        own = [concept for e, concept in self.n if e == entity]
        return sorted(own, key=lambda concept: (-self.n[entity, concept], concept))[: self.typical]

    def clusters(self, entity):
        """P(ccl|e) over the typical concepts, the likeliest first."""
        counts = collections.Counter()
        for concept in self.concepts(entity):
            counts[self.central[concept]] += self.n[entity, concept]
        return {cluster: counts[cluster] / counts.total() for cluster in sorted(counts, key=lambda c: (-counts[c], c))}

    def entropy(self, entity):
        """Equation 1."""
        return -sum(p * math.log2(p) for p in self.clusters(entity).values())

    def similarity(self, m, n):
        """Equation 3."""

        def members(cluster):
            concepts = [concept for concept, central in self.central.items() if central == cluster]
            return [{entity for entity, c in self.n if c == concept} for concept in concepts]

        return sum(max(len(k & j) / len(k | j) for j in members(n)) for k in members(m)) / len(members(m))

    def match(self, text):
        """Backward Maximum Matching. The text in order, as (number of words, entity or None)."""
        found = []
        words = tokens(text)  # Only a name that has a full stop can cross one, so sentences need no splitting.
        while words:
            chosen, entity = words[-MAXLEN:], None
            while chosen and not (entity := self._entity(chosen)):
                chosen = chosen[1:]
            found.insert(0, (len(chosen) or 1, entity))
            words = words[: -found[0][0]]
        return found

    def _entity(self, words):
        readings = (" ".join([*words[:-1], last]) for last in (words[-1], self.lemma.get(words[-1], words[-1])))
        return next((reading for reading in readings if reading in self.entities), None)

    def unambiguous(self, entities, percent):
        """The lowest `percent` by entropy, rounded up, and those that tie with them."""
        entropies = [round(1000 * self.entropy(entity)) for entity in entities]
        lowest = sorted(entropies)[: math.ceil(Fraction(percent * len(entities), 100))]
        return [entropy in lowest for entropy in entropies]

    def sense_scores(self, entities, percent=30, use_prior=False, all_vote=False):
        """Equation 2 for each entity of a text. Its sense is the first of its clusters with the highest score.

        `use_prior` weighs both clusters by P(ccl|e). With `all_vote`, each vague entity also backs its own
        clusters, and the unambiguous ones are scored like the rest.
        """
        settled = self.unambiguous(entities, percent)
        weights = [
            {cluster: round(SCALE * p) if use_prior else 1 for cluster, p in self.clusters(entity).items()}
            for entity in entities
        ]

        def support(m):
            return sum(
                weight * (self._stored_similarity[m, n] if is_settled else SCALE * (all_vote and m == n))
                for voter, is_settled in zip(weights, settled, strict=True)
                for n, weight in voter.items()
            )

        scores = [
            {m: 0 if is_settled and not all_vote else weight * support(m) for m, weight in own.items()}
            for own, is_settled in zip(weights, settled, strict=True)
        ]
        if not (use_prior and all_vote):
            return scores
        return [
            {m: (score + 1) * self.kinship(m, entity, entities) for m, score in own.items()}
            for own, entity in zip(scores, entities, strict=True)
        ]

    def kinship(self, cluster, entity, entities):
        """How much likelier a sense becomes because the text's other entities have it too."""
        odds = 0.03 * (3 / max(len(entities) - 1, 3)) ** 8
        return math.prod(
            1 + odds * round(SCALE * self.clusters(other).get(cluster, 0)) / SCALE * self._rarity[cluster]
            for other in set(entities) - {entity}
        )
