"""A list's terms are found as texts write them: by string ops, from bytes, and in TFLite."""

import csv
import dataclasses
import random

import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from bare_training import plan_for

from tcv_keras.encoders.lexicon import build_lexicon
from tcv_keras.inference.entities import describe_term
from tcv_keras.knowledge.columns import ColumnFlags
from tcv_keras.knowledge.sources import check_sources
from tcv_keras.layers.byte_reader import ByteReader
from tcv_keras.layers.conceptualizer import Conceptualizer
from tcv_keras.text import tokens
from tcv_keras.text.byte_tokens import spell_with_marks
from tcv_keras.text.characters import Characters
from tcv_keras.text.english import FUNCTION_WORDS
from tcv_keras.training import building

LONG_NAME = "Tom & Annie's Old Farm Cider"
# A listed term, texts that name it and nothing else, and texts that name nothing.
CASES = [
    ("Kelvo™", ["my Kelvo broke", "Kelvo®"], []),
    ("Dravix", ["Dravix™", "buy\u200bDravix\u200bnow", "Dravix's lid", "Dravix를 샀다", "新しいDravixが"], []),
    ("Orlo", ["Orlo® is here"], []),
    ("Orlo Plus", ["Orlo® Plus", "Orlo™ Plus"], []),
    ("Intrel(R) Korr(TM) i9", ["Intrel Korr i9", "Intrel® Korr™ i9"], []),
    ("earbuds", ["one earbud"], []),
    ("Cartridges", ["a cartridge"], []),
    ("Teams", [], ["my team"]),
    ("TVs", ["a TV"], []),
    ("AIDS", ["AIDS"], ["first aid"]),
    ("goods", ["the goods"], ["good"]),
    ("new", ["brand new"], ["the news"]),
    ("Anemia, Sickle Cell", ["sickle cell anemia", "sickle-cell anemias"], ["sickle cell"]),
    ("Tumors, Glial, Benign", ["a benign glial tumor"], []),
    ("Hi-Fi", ["hifi", "hi fi", "HiFi"], []),
    ("ZK-480", ["ZK480", "ZK–480", "zk 480", "ZK‑480"], ["480"]),
    ("GT500X", ["GT-500X", "gt 500x"], []),
    ("S20", ["an S20"], ["it's 20"]),
    ("PowerHub", ["power hub", "power-hubs"], []),
    ("Crohn Disease", ["Crohn's disease", "Crohn’s disease", "crohns disease"], []),
    ("Bell's Palsy", ["Bell palsy", "bells palsy"], []),
    ("Graves Disease", ["Graves' disease"], []),
    ("Ruby (programming language)", ["in Ruby"], []),
    ("Internet of Things (IoT)", ["IoT", "the internet of things"], []),
    ("Charger (USB)", ["a charger"], ["USB"]),
    ("Strep. pyogenes", ["Strep. pyogenes", "strep pyogenes"], []),
    ("No. 9 Roast", ["No. 9 Roast", "No.9 roast"], []),
    ("Zap! Pack", ["Zap! Pack", "zap pack"], ["Zap. Pack"]),
    ("Bolt Ltd.", ["Bolt Ltd.", "Bolt Ltd is late"], []),
    ("Vue.js", ["vuejs", "Vue.js"], []),
    ("M&S", ["M&S", "m & s"], ["m and s"]),
    ("Salt & Pepper", ["salt and pepper"], []),
    ("All-in-One", ["an all in one"], []),
    ("IT", ["ask IT.", "(IT)", "I\u00adT"], ["it", "It is", "ITS", "bIT"]),
    ("U.S.", ["the US", "the U.S. is"], ["tell us"]),
    (".NET", ["on .NET", "(.net)", "用.Net开发"], ["net profit", "NET", "it fell. Net pay", "example.net", "so...net"]),
    (LONG_NAME, [f"some {LONG_NAME}, please", "tom and annies old farm ciders"], ["Old Farm Cider"]),
    ("多功能电压力锅", ["我的多功能电压力锅坏了"], []),
    ("カート", ["新しいカートが壊れた", "ｶｰﾄ"], ["カード"]),
    ("ตู้เย็น", ["ซื้อตู้เย็นใหม่"], []),
    ("현대", ["현대가 좋다", "현대에서는"], ["현대인"]),
    ("냉장고 문", ["냉장고 문이 열렸다"], []),
]


def compile_terms(folder, terms):
    """Term n has the one concept n."""
    with (folder / "terms.csv").open("w", encoding="utf-8", newline="") as stream:
        rows = [("instance", "concept"), *((term, f"sort{number}x") for number, term in enumerate(terms))]
        csv.writer(stream, quoting=csv.QUOTE_ALL).writerows(rows)
    return check_sources(str(folder / "terms.csv"), None, 100, ColumnFlags(), lists_all=True)


def terms_named(knowledge, entities):
    lists = (knowledge.concepts[slice(*knowledge.concept_starts[entity : entity + 2])] for entity in entities if entity)
    return [int(knowledge.concept_names[concept][4:-1]) for concepts in lists for concept in concepts]


def terms_in(layer, texts):
    words = layer.read(tokens.as_strings(texts))
    knowledge, by_text = layer.knowledge(), np.split(layer.match(words).entities.numpy(), words.starts[1:-1])
    return {text: terms_named(knowledge, entities) for text, entities in zip(texts, by_text, strict=True)}


@pytest.fixture(scope="module")
def knowledge(tmp_path_factory):
    return compile_terms(tmp_path_factory.mktemp("terms"), [term for term, *_ in CASES])[0]


@pytest.fixture(scope="module")
def layer(knowledge):
    return Conceptualizer(knowledge)


EXPECTED = {text: [number] for number, (term, found, _) in enumerate(CASES) for text in (term, *found)}
EXPECTED |= {text: [] for *_, others in CASES for text in ("", *others)}


def test_terms_are_found_as_texts_write_them_and_nowhere_else(layer):
    assert terms_in(layer, list(EXPECTED)) == EXPECTED


def test_tflite_finds_the_same_with_builtin_ops(knowledge, layer):
    reader = ByteReader(knowledge.words)
    find = tf.function(lambda text: layer.match(reader.read(text)).entities, [tf.TensorSpec([None], tf.uint8)])
    converter = tf.lite.TFLiteConverter.from_concrete_functions([find.get_concrete_function()])
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS]
    interpreter = Interpreter(model_content=converter.convert())
    found = {}
    for text in EXPECTED:
        codes = np.frombuffer(text.encode(), np.uint8)
        interpreter.resize_tensor_input(0, codes.shape)
        interpreter.allocate_tensors()
        interpreter.set_tensor(0, codes)
        interpreter.invoke()
        found[text] = terms_named(knowledge, interpreter.get_tensor(interpreter.get_output_details()[0]["index"]))
    assert found == EXPECTED


def test_show_takes_a_term_with_its_punctuation(knowledge):
    shown = {term: describe_term(knowledge, term) for term in ("Bolt Ltd.", "Zap! Pack", ".NET", "IT", "it", LONG_NAME)}
    names = ["bolt ltd", "zap ! pack", ".net", "IT", None, "tom & annie ' s old farm cider"]
    assert [found and found["entity"] for found in shown.values()] == names


def test_every_listed_term_matches_its_own_spelling_or_is_reported(tmp_path):
    rng = random.Random(0)
    pieces = [
        *"    ..,-–'’&!?/()+#™®_\"",
        "the",
        "it",
        "IT",
        "s",
        "Fox",
        "foxes",
        "NET",
        "No",
        "X",
        "9",
        "200",
        "É",
        "ß",
    ]
    pieces += ["洗", "プ", "ー", "한", "ไม้", "ж", "🙂", "\u200b", "ﬁ", "½"]
    terms = {"".join(rng.choices(pieces, k=rng.choice([1, 2, 3, 5, 8, 12]))).strip() for _ in range(1500)}
    terms = sorted(terms - {""})
    knowledge, report = compile_terms(tmp_path, terms)
    left_out = {row["term"] for row in report["left_out"]}
    words = {word for form in tokens.normal_forms(sorted(left_out)) for word in form.split() if word.isalnum()}
    assert left_out and words <= FUNCTION_WORDS
    found = terms_in(Conceptualizer(knowledge), terms)
    assert [term for number, term in enumerate(terms) if number not in found[term] and term not in left_out] == []


@pytest.mark.parametrize("rule", [1, 2])
def test_both_tokenisers_give_the_same_tokens_and_marks_under_each_rule(rule):
    rng = random.Random(rule)
    pieces = [*"AZaz09  ...#-™®–Éǂ中プーのﾟ한ㅋน้ำកា…Ａ", "\u200b", "\u0301", "\u00ad", "IT", ".net"]
    texts = tokens.as_strings(["".join(rng.choices(pieces, k=rng.randrange(9))) for _ in range(3000)])
    spelling, marks = spell_with_marks(Characters.of_strings(texts), rule)
    points = np.split(spelling.points.numpy(), np.flatnonzero(spelling.ends)[:-1] + 1)
    spelt = ["".join(map(chr, token[token > 0])) or tokens.END for token in points]
    # Sorted within a token, because the string ops put stacked combining marks in their canonical order.
    assert list(map(sorted, spelt)) == [sorted(token.decode()) for token in tokens.tokenize(texts, rule).values.numpy()]
    if rule > 1:
        np.testing.assert_array_equal(marks, tokens.token_marks(texts))
        assert set(marks.numpy()) == {0, tokens.CAPITALS, tokens.DOTTED}


def test_rule_1_reads_and_matches_as_it_always_did(knowledge):
    assert list(tokens.normal_forms(["Zed™ a\u200bb XR–2 のペン"], 1)) == ["zedtm ab xr – 2 の\u30d8\u309aン"]
    old = Conceptualizer(dataclasses.replace(knowledge, token_rule=np.ones(1, np.int32)))
    assert [bool(found) for found in terms_in(old, ["Dravix", "Dravix™", "Zap! Pack"]).values()] == [True, False, False]


def test_the_paper_recipe_keeps_five_words(knowledge):
    layer = building.conceptualizer(build_lexicon([], knowledge, None), plan_for(recipe="paper").knowledge)
    found = terms_in(layer.subset(np.ones(layer.vocabulary_size, bool))[0], [LONG_NAME, "Crohn's disease"])
    assert list(map(bool, found.values())) == [False, True]
