"""Sense choice with WordNet on SemCor's sentences, against the most frequent sense.

Scored are the tagged words that the conceptualizer matches whole and that have several senses. A choice is right
if it is the cluster of one of the tagged sense's concepts. brown1 is for development, brown2 for testing.
SemCor was tagged at Princeton University, and is in NLTK's data. WordNet's counts come from it.
"""

import collections
import dataclasses
import sys
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

import common
import numpy as np

from tcv_keras.files.downloads import find_in_nltk, find_wordnet
from tcv_keras.knowledge.sources import load_knowledge_base
from tcv_keras.knowledge.wordnet import SynsetId, WordNet
from tcv_keras.layers.batch_runner import BatchRunner
from tcv_keras.layers.conceptualizer import Conceptualizer
from tcv_keras.layers.indexing import Words
from tcv_keras.text.tokens import normal_forms

_PARTS = {"1": "n", "2": "v", "3": "a", "4": "r", "5": "a"}


@dataclasses.dataclass(frozen=True)
class Tagged:
    end: int  # The place of its last token in the corpus.
    length: int
    synset: SynsetId
    most_frequent: SynsetId


def read(folder: Path, wordnet: WordNet) -> tuple[list[str], list[Tagged]]:
    by_lemma = collections.defaultdict(list)
    for (lemma, _), senses in wordnet.senses.items():
        by_lemma[lemma] += senses
    sentences = [list(s) for file in sorted(folder.glob("*.xml")) for s in ElementTree.parse(file).iter("s")]
    forms: Iterator[str] = normal_forms([word.text or "" for sentence in sentences for word in sentence])
    texts, tagged, place = [], [], 0
    for sentence in sentences:
        tokens: list[str] = []
        for word in sentence:
            own = next(forms).split()
            tokens += own
            lemma, rank = word.get("lemma", ""), word.get("wnsn", "")
            senses = wordnet.senses.get((lemma, _PARTS.get(word.get("lexsn", "")[:1], "")), [])
            if (
                own
                and "pn" not in word.attrib
                and rank.isdigit()
                and 0 < int(rank) <= len(senses)
                and len(by_lemma[lemma]) > 1
            ):
                usual = max(by_lemma[lemma], key=lambda sense: sense[1])[0]
                tagged.append(Tagged(place + len(tokens) - 1, len(own), senses[int(rank) - 1][0], usual))
        texts.append(" ".join(tokens))
        place += len(tokens) + 1
    return texts, tagged


def choose(conceptualizer: Conceptualizer, texts: list[str]) -> tuple[np.ndarray, np.ndarray]:
    def senses(words: Words) -> tuple[object, object]:
        matches = conceptualizer.match(words)
        return matches.lengths, conceptualizer.senses(words, matches)

    return BatchRunner(conceptualizer, senses).batch(texts)


def main() -> None:
    options = common.arguments(__doc__, part="brown2")
    semcor = find_in_nltk("corpora/semcor") or sys.exit("Install NLTK's semcor corpus, unzipped.")
    wordnet, knowledge = WordNet(find_wordnet(options.data_dir)), load_knowledge_base("wordnet", options.data_dir)
    texts, tagged = read(semcor / options.part / "tagfiles", wordnet)
    cluster_of = dict(zip(knowledge.concept_names, knowledge.clusters.tolist(), strict=True))

    def clusters(synset: SynsetId) -> list[int]:
        return [cluster_of.get(name.replace("_", " "), -1) for name, _ in wordnet.concepts(synset)]

    for rule, settings in common.SENSE_RULES.items():
        lengths, chosen = choose(Conceptualizer(knowledge, **settings), texts)
        scored = [word for word in tagged if lengths[word.end] == word.length]
        common.report(
            rule, words=len(scored), accuracy=np.mean([chosen[word.end] in clusters(word.synset) for word in scored])
        )
    right = [clusters(word.most_frequent)[0] in clusters(word.synset) for word in scored]
    common.report("most frequent sense", words=len(scored), accuracy=np.mean(right))


if __name__ == "__main__":
    main()
