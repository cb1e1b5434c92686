"""The tokeniser, the compiler and the conceptualizer against the oracle, on seeded random inputs."""

import random
import unicodedata

import numpy as np
import oracle
import pytest
import tensorflow as tf
from small_knowledge import compile_rows

from tcv_keras.inference.entities import EntityDescriber
from tcv_keras.knowledge import compiler
from tcv_keras.knowledge.packing import SCALE
from tcv_keras.layers.conceptualizer import Conceptualizer
from tcv_keras.text.tokens import END, as_strings, normal_forms, sentence_ids, token_spans, tokenize

CHARACTERS = [
    *"aZ9  ...-_'!?,<>$\n\t\0ÉñßİﬁＡ½Σж中文한プーのน้ำ™–\u200bकि’“—…🙂\u0301\u00a0\u2028\u2010\u200d\u00ad\ufe0f"
]
WORDS = ["red", "fox", "goose", "city", "new", "york", "bank", "banks", "run", "of", "the", "it", "st.", "9"]
FILLERS = ["foxes", "geese", "cities", "ran", "its", "zzqx", ".", "!", "?", ",", "Dr.", "RED", "fox."]
INFLECTIONS = {"ran": "run"}
TYPICAL = 4


@pytest.fixture(scope="module", params=[0, 1, 2])
def world(request):
    """A taxonomy whose entities overlap heavily, its oracle, and texts made of them."""
    rng = random.Random(request.param)
    instances = [" ".join(rng.choices(WORDS, k=rng.choice([1, 1, 2, 2, 2, 3, 4, 5, 6]))) for _ in range(90)]
    rows = [
        (rng.choice([instance, instance.title()]), f"concept {rng.randrange(14):02}", rng.choice([1, 1, 2, 5, 30]))
        for instance in instances
        for _ in range(rng.choice([1, 1, 2, 2, 3, 6]))
    ]
    with pytest.MonkeyPatch.context() as patch:
        if request.param:  # Clusters of uneven sizes, whatever the clustering's threshold.
            patch.setattr(
                compiler, "cluster_concepts", lambda _: np.array([0, 1, 1, 3, 4, 4, 4, 7, 7, 9, 1, 11, 12, 12, 14])
            )
        knowledge = compile_rows(rows, inflections=INFLECTIONS, typical_concepts=TYPICAL)
    names = knowledge.concept_names
    central = {name: names[cluster] for name, cluster in zip(names, knowledge.clusters, strict=True) if name}
    pieces = instances + 4 * (WORDS + FILLERS)
    texts = [" ".join(rng.choices(pieces, k=rng.choice([0, 1, 2, 3, 5, 10, 25]))) for _ in range(120)]
    return knowledge, oracle.Oracle(rows, central, TYPICAL, INFLECTIONS), ["", *texts, "it of the", ""]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The ÉCOLE’s well-made “naïve” Straße", 'the ecole \' s well made " naive " strasse'),
        ("U.S. sales rose 3.5%... really?!", "u s . sales rose 3 5 % . . . really ? !"),
        ("snake_case\tand\0more🙂🙂 中文", "snake case and more 🙂 🙂 中 文"),
        (b"caf\xff\xfebar", "caf bar"),
        ("Zed™ XR–2\u200bไม้ S24가", "zed xr 2 ไ ม้ s24 \u1100\u1161"),
        ("<end>", "< end >"),
        (" \n", ""),
    ],
)
def test_tokens_of_known_texts(text, expected):
    assert oracle.tokens(text) == expected.split()
    assert list(normal_forms([text])) == [expected]


def test_tokens_equal_the_oracles():
    rng = random.Random(0)
    texts = ["".join(rng.choices(CHARACTERS, k=rng.randrange(12))) for _ in range(3000)]
    texts += [text.encode()[: rng.randrange(12)] + b"\xffx" for text in texts[:300]]
    for text, found in zip(texts, tokenize(as_strings(texts)).to_list(), strict=True):
        assert [token.decode() for token in found] == [*oracle.tokens(text), END], ascii(text)


def test_sentences_equal_the_oracles(world):
    knowledge, _, texts = world
    words = Conceptualizer(knowledge).read(as_strings(texts))
    by_text = np.split(sentence_ids(words.ids).numpy(), words.starts[1:-1])
    for text, numbers in zip(texts, by_text, strict=True):
        lengths = np.unique(numbers[:-1], return_counts=True)[1].tolist()
        assert lengths == [len(sentence) for sentence in oracle.sentences(oracle.tokens(text))], text


def test_typicality_priors_and_entropy_equal_the_oracles(world):
    knowledge, expected, _ = world
    names = knowledge.concept_names
    entities = [knowledge.entity_name(entity) for entity in range(1, knowledge.entity_count + 1)]
    assert sorted(entities) == sorted(expected.entities)
    for number, entity in enumerate(entities, start=1):
        rows, senses = (
            slice(*starts[number : number + 2]) for starts in (knowledge.concept_starts, knowledge.sense_starts)
        )
        concepts, clusters = expected.concepts(entity), expected.clusters(entity)
        assert [names[concept] for concept in knowledge.concepts[rows]] == concepts
        assert knowledge.concept_given_entity[rows] == pytest.approx(
            [expected.concept_given_entity(c, entity) for c in concepts]
        )
        assert knowledge.entity_given_concept[rows] == pytest.approx(
            [expected.entity_given_concept(entity, c) for c in concepts]
        )
        assert [names[cluster] for cluster in knowledge.senses[senses]] == list(clusters)
        assert knowledge.sense_priors[senses].tolist() == [round(SCALE * p) for p in clusters.values()]
        assert knowledge.entropies[number] == round(1000 * expected.entropy(entity))


def test_cluster_similarity_equals_the_oracles(world):
    knowledge, expected, _ = world
    names, clusters = knowledge.concept_names, np.unique(knowledge.clusters[1:])
    for n in clusters:
        rows = slice(*knowledge.similar_starts[n : n + 2])
        stored = dict(zip(knowledge.similar[rows], knowledge.similarities[rows] / SCALE, strict=True))
        for m in clusters:
            assert stored.get(m, 0) == pytest.approx(expected.similarity(names[m], names[n]), abs=0.51 / SCALE)


def test_entities_and_top_concepts_equal_the_oracles(world):
    knowledge, expected, texts = world
    found = {name: ids.numpy() for name, ids in Conceptualizer(knowledge, top_concepts=3)(as_strings(texts)).items()}
    for row, text in enumerate(texts):
        entities = [entity for length, entity in expected.match(text) for _ in range(length)]
        assert np.count_nonzero(found["words"][row]) == len(entities)
        entities += [None] * (found["words"].shape[1] - len(entities))
        assert [knowledge.entity_name(entity) or None for entity in found["entities"][row]] == entities, text
        concepts = [[knowledge.concept_names[concept] for concept in own if concept] for own in found["concepts"][row]]
        assert concepts == [expected.concepts(entity)[:3] if entity else [] for entity in entities], text


@pytest.mark.parametrize(
    ("percent", "use_prior", "all_vote"),
    [
        (30, False, False),
        (30, True, False),
        (30, True, True),
        (30, False, True),
        (0, False, False),
        (70, True, False),
        (100, False, False),
    ],
)
def test_senses_equal_the_oracles(world, percent, use_prior, all_vote):
    knowledge, expected, texts = world
    found = Conceptualizer(knowledge, 10, percent, use_prior, all_vote)(as_strings(texts))["senses"].numpy()
    for text, senses in zip(texts, found, strict=True):
        entities = [entity for length, entity in expected.match(text) for _ in range(length)]
        spans = [(length, entity) for length, entity in expected.match(text) if entity]
        scored = expected.sense_scores([entity for _, entity in spans], percent, use_prior, all_vote)
        by_word = [scores for (length, _), scores in zip(spans, scored, strict=True) for _ in range(length)]
        assert np.flatnonzero(senses).tolist() == [at for at, entity in enumerate(entities) if entity]
        for sense, scores in zip(senses[senses > 0], by_word, strict=True):
            chosen, best = knowledge.concept_names[sense], max(scores, key=scores.get)
            too_close_for_float32 = use_prior and 0 < scores[best] - scores[chosen] < 1e-5 * scores[best]
            assert chosen == best or too_close_for_float32, text


def test_a_traced_graph_gives_a_text_the_same_result_alone_as_in_a_batch(world):
    knowledge, _, texts = world
    layer = Conceptualizer(knowledge, all_vote=True)
    together = layer(as_strings(texts))
    for row, alone in enumerate(tf.data.Dataset.from_tensor_slices(texts[:40]).batch(1).map(layer)):
        for name, ids in alone.items():
            np.testing.assert_array_equal(together[name][row, : ids.shape[1]], ids[0])
            assert not together[name][row, ids.shape[1] :].numpy().any()


def test_a_long_chain_of_overlapping_entities_is_cut_from_its_end():
    knowledge = compile_rows([("ha ha", "laugh", 1)])
    layer = Conceptualizer(knowledge)
    assert layer.match(layer.read(["ha " * 1001])).lengths.numpy().tolist() == [0] + [0, 2] * 500 + [0]


def test_matching_in_plain_cases():
    instances = ["new york", "york city", "goose", "yankee", "it", "a", "in", "St. Louis", "vitamin a", "hi"]
    knowledge = compile_rows([(instance, "thing", 1) for instance in instances])
    expected = {
        "New York City": ["york city"],
        "New. York": [],
        "Geese and YANKEES": ["geese", "yankees"],
        "it is in a box of his": [],
        "to St. Louis for vitamin A": ["st . louis", "vitamin a"],
        "": [],
    }
    found = EntityDescriber(Conceptualizer(knowledge)).describe(expected)
    assert {row["text"]: [entity["text"] for entity in row["entities"]] for row in found} == expected


@pytest.mark.parametrize(("use_prior", "all_vote"), [(False, False), (True, False), (True, True)])
def test_context_chooses_the_sense(use_prior, all_vote):
    rows = [(f"{name}{n}", concept, 50) for name, concept in [("cat", "animal"), ("make", "car")] for n in range(40)]
    knowledge = compile_rows([*rows, ("jaguar", "animal", 4), ("jaguar", "car", 5)])
    layer = Conceptualizer(knowledge, use_prior=use_prior, all_vote=all_vote)
    found = EntityDescriber(layer).describe(["jaguar cat1 cat2", "jaguar make1 make2", "jaguar"])
    assert [row["entities"][0]["concept"] for row in found] == ["animal", "car", "car"]


@pytest.mark.parametrize("rule", [1, 2])
def test_each_span_holds_its_token_as_it_was_written(rule):
    generator, several = random.Random(rule), "½…™"  # Each of these spells several tokens, or parts of several.
    for _ in range(150):
        text = "".join(generator.choices([*CHARACTERS, "e\u0301", "ﬃ", "\udc80"], k=generator.randrange(25)))
        spans = token_spans(text, rule)
        spaced, *written = normal_forms([text, *(text[start:end] for start, end in spans)], rule)
        assert spans == sorted(spans), text
        for token, form, (start, end) in zip(spaced.split(), written, spans, strict=True):
            assert token in form if set(text[start:end]) & set(several) else token in form.split(), text
            assert text[start:end] == text[start:end].strip(), text
            assert end == len(text) or text[end] != "\u0301", text


def test_spans_keep_case_accents_and_ligatures():
    text = unicodedata.normalize("NFD", "Café") + " won't ﬁt-in.NET... ½ 東京🙂"
    written = [text[start:end] for start, end in token_spans(text)]
    assert written == ["Cafe\u0301", "won", "'", "t", "ﬁt", "in", "NET", *"...½½½東京🙂"]
    assert token_spans("") == token_spans(" - ") == []
