"""Which things of the user's lists a text names: the right ones, at the right places, in every runtime."""

import csv
import json

import pytest
import tensorflow as tf
from exporting import shared_page
from hypothesis import given, settings
from hypothesis import strategies as st

import tcv_keras
from tcv_keras.data.answer_sheets import sheet_of_texts, write_answers
from tcv_keras.export.edge import EdgeModel
from tcv_keras.inference.entities import EntityDescriber, describe_term
from tcv_keras.knowledge.sources import load_knowledge_base, shuffled
from tcv_keras.layers import Conceptualizer

ORDINARY = {
    "colour": ["jet black", "black", "white"],
    "person": ["club member", "member", "chief"],
    "group": ["team", "meeting", "club"],
    "opening": ["window", "vent"],
    "edible fruit": ["strawberry", "pear"],
    "device": ["printer", "laser", "jet", "speaker", "earbud"],
    "quality": ["wireless", "portable", "ship"],
    "city": ["san diego"],
    "hair care": ["shampoo"],
}
LIST = """sku,product,aliases,category
TJ-1,Tintero Jet,TJ,Devices > Printers
,Priora Club,,Subscriptions
,Windows,,Operating Systems
,Teams,,Chat Software
,Slack,,Chat Software
,Meet,,Chat Software
,Strawberries,,Fruits and Nuts
,earbuds,,Audio
V-300,Vellix 300 Wireless Laser Printer - White,,Devices > Printers
,Sonara Mini | Portable Speaker,,Devices > Speakers
,Sonara Max | Portable Speaker,,Devices > Speakers
,Wireless Laser Printer 9000,,Devices > Printers
,Portable Speakers Deluxe,,Devices > Speakers
,San Diego Surfers,,Clubs
CK-1,Silkrete Shampoo,silkrete,Personal Care > Hair Care
CK-1B,Silkrete Shampoo,,Personal Care > Hair Care
TJ-2,Tamron Jet,TJ,Devices > Monitors
"""


@pytest.fixture(scope="module")
def knowledge(tmp_path_factory):
    folder = tmp_path_factory.mktemp("things")
    rows = (f"{word}\t{concept}\t5\n" for concept, words in ORDINARY.items() for word in words)
    (folder / "hearst_counts.tsv").write_text("".join(rows))
    (folder / "list.csv").write_text(LIST)
    return load_knowledge_base([str(folder / "hearst_counts.tsv"), str(folder / "list.csv")])


@pytest.fixture(scope="module")
def entities(knowledge):
    describer = EntityDescriber(Conceptualizer(knowledge))
    return lambda *texts: [row["entities"] for row in describer.describe(texts)]


def names(found):
    return [entity["name"] for entity in found if "name" in entity]


EXPECTED = [
    ("My Tintero Jet black edition", ["Tintero Jet"]),
    ("For Priora Club members", ["Priora Club"]),
    ("The window is dirty, and our team is cold", []),
    ("windows wont start", ["Windows"]),
    ("Slack and team both crash", ["Slack", "Teams"]),
    ("Windows crashed for my team", ["Windows"]),
    ("The meeting is over", []),
    ("strawberry jam", ["Strawberries"]),
    ("my left earbud", ["earbuds"]),
    ("the printer", ["Printers"]),
    ("My Vellix 300 is jammed", ["Vellix 300 Wireless Laser Printer - White"]),
    ("My Vellix is jammed", ["Vellix 300 Wireless Laser Printer - White"]),
    ("My Sonara is silent", []),
    ("My Sonara Max is silent", ["Sonara Max | Portable Speaker"]),
    ("a wireless laser, and portable", []),
    ("Off to San Diego", []),
]


@pytest.mark.parametrize(("text", "expected"), EXPECTED)
def test_a_text_names_the_right_things(entities, text, expected):
    assert names(entities(text)[0]) == expected


def test_a_list_alone_names_the_same_things(tmp_path):
    (tmp_path / "list.csv").write_text(LIST)
    rows = EntityDescriber(Conceptualizer(load_knowledge_base(str(tmp_path / "list.csv")))).describe(dict(EXPECTED))
    assert [(row["text"], [each["name"] for each in row["entities"]]) for row in rows] == EXPECTED


@pytest.mark.parametrize(
    ("rows", "text", "expected"),
    [
        ("Eggs,Food\nApples,Food\nChairs,Home\nBeds,Home\nMilk,Food", "an egg", ["Eggs"]),
        ("Kabelloser Drucker Vellix,Büro\nTragbarer Lautsprecher Sonara,Ton", "ein kabelloser Hörer", []),
    ],
)
def test_a_lone_list_of_kinds_or_in_another_language_is_not_read_as_english_names(tmp_path, rows, text, expected):
    (tmp_path / "list.csv").write_text(f"product,category\n{rows}\n", encoding="utf-8")
    (row,) = EntityDescriber(Conceptualizer(load_knowledge_base(str(tmp_path / "list.csv")))).describe([text])
    assert names(row["entities"]) == expected


def test_the_words_beside_a_thing_are_still_entities(entities):
    assert [entity["text"] for entity in entities("Tintero Jet black, jet black")[0]] == [
        "Tintero Jet",
        "black",
        "jet black",
    ]


def test_another_text_gives_no_support(entities):
    assert list(map(names, entities("Slack", "team", "Slack"))) == [["Slack"], [], ["Slack"]]


def test_a_thing_has_its_name_codes_and_concepts_as_they_were_listed(entities, knowledge):
    (found,) = entities("My ck1b leaked")[0]
    wanted = {"text": "ck1b", "start": 3, "end": 7, "name": "Silkrete Shampoo", "codes": ["CK-1", "CK-1B"]}
    assert found.items() >= (wanted | {"concepts": ["Hair Care", "Personal Care"], "concept": "hair care"}).items()
    assert "alternatives" not in found
    assert {sense["concept"] for sense in describe_term(knowledge, "Teams")["senses"]} == {"chat software"}


def test_a_shared_alias_has_alternatives_and_a_sheet_gives_only_what_is_sure(entities, tmp_path):
    found = entities("The TJ and the Vellix")[0]
    assert (found[0]["name"], found[0]["codes"]) == ("Tamron Jet", ["TJ-2"])
    assert found[0]["alternatives"] == [{"name": "Tintero Jet", "codes": ["TJ-1"], "concepts": ["Printers", "Devices"]}]
    answers = [{"label": "printing", "entities": found}, {"label": "other", "entities": []}]
    write_answers(tmp_path / "out.csv", sheet_of_texts([("one",), ("two",)], False), lambda _: iter(answers))
    assert list(csv.reader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines())) == [
        ["text", "label", "entity_names", "entity_codes", "entity_concepts", "entity_guessed"],
        ["one", "printing", f"Tamron Jet or Tintero Jet; {found[1]['name']}", "V-300", "Devices; Printers", ""],
        ["two", "other", "", "", "", ""],
    ]


def test_a_shuffled_or_smaller_knowledge_base_names_the_same_things(knowledge):
    words = ~knowledge.reserved_words() & [word in ("tintero", "meet", "priora") for word in knowledge.words]
    for changed in (shuffled(knowledge, 0), knowledge.subset(~words)[0]):
        (row,) = EntityDescriber(Conceptualizer(changed)).describe(["Silkrete on the window, said Slack"])
        assert names(row["entities"]) == ["Silkrete Shampoo", "Slack"]


@pytest.fixture(scope="module")
def runtimes(classifier_run, tmp_path_factory):
    model = tcv_keras.load(classifier_run)
    edge = EdgeModel(shared_page(tmp_path_factory, classifier_run)["folder"] / "model.tflite")
    saved = tf.saved_model.load(str(classifier_run / "saved_model" / "1"))

    def served(texts):
        return [
            json.loads(row) for row in saved.signatures["serving_default"](text=tf.constant(texts))["entities"].numpy()
        ]

    return [
        served,
        *(lambda texts, each=each: [row["entities"] for row in each.predict(texts)] for each in (model, edge)),
    ]


SPELLINGS = {
    "Vellix": "Vellix",
    "VÉLLIX": "Vellix",
    "Zephra\u0301": "Zephra",
    "Ｚｅｐｈｒａ": "Zephra",
    "Nimbus\n\tMini": "Nimbus Mini",
    "nimbus-mini": "Nimbus Mini",
    "Quillons": "Quillon",
}
BETWEEN = st.text('🙂👍🏽é\u0301"\\ﬁ½東ß,', max_size=4).map(lambda noise: f" {noise} , ")


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.lists(st.tuples(BETWEEN, st.sampled_from(sorted(SPELLINGS))), max_size=4), min_size=1, max_size=3))
def test_every_runtime_gives_each_thing_as_it_was_written(runtimes, parts):
    texts, expected = [], []
    for pairs in parts:
        text, things = "", []
        for before, written in pairs:
            text += before + written
            things.append((written, len(text) - len(written), len(text), SPELLINGS[written]))
        texts.append(text)
        expected.append(things)
    for runtime in runtimes:
        assert [[(e["text"], e["start"], e["end"], e["name"]) for e in row] for row in runtime(texts)] == expected


def test_a_mended_typo_and_half_a_character_keep_their_places(runtimes):
    for runtime in runtimes[1:]:
        ((thing,),) = runtime(["\ud83d My Quilon broke"])
        assert (thing["text"], thing["start"], thing["name"]) == ("Quilon", 5, "Quillon")
