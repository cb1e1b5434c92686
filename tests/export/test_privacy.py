"""Nothing private leaves in an export. All the people and numbers here are invented."""

import numpy as np
import pytest
import tensorflow as tf
from bare_training import plan_for
from conftest import OFFLINE
from exporting import stored_run
from private_texts import ALL_LABELS, ALL_TEXTS, SECRETS, run_with_secrets

import tcv_keras
from tcv_keras.data.examples import Examples
from tcv_keras.data.splits import Split
from tcv_keras.jobs.trial import train_model
from tcv_keras.knowledge.sources import load_knowledge_base
from tcv_keras.layers.units import character_keys
from tcv_keras.models.reading import Reading
from tcv_keras.runs.older_runs import publishable
from tcv_keras.text.privacy import MASK, masked, masked_unique_texts


def readable(content, words):
    """Those of the words that a file has, in UTF-8 or as the wider numbers of a table of letters."""
    return [word for word in words if any(word.encode(code) in content for code in ("utf-8", "utf-16-le", "utf-32-le"))]


@pytest.mark.parametrize(
    "secret",
    [
        "4929123456781234",
        "5500-8137-6624-9053",
        "(555) 123-4567",
        "+44 20 7946 0958",
        "06.12.34.56.78",
        "GB33BUKB20201555557391",
        "078–05–1120",
        "０９０１２３４５６７８",
        "o'neill+shop@mail.example.org",
        "jürgen.müller@bücher.example",
        *("4821", "hunterQx9z", "LS7 4QZ", "https://example.org/reset?token=kqz", "www.example.org", "t.example/abc"),
    ],
)
def test_long_numbers_and_mail_addresses_are_masked(secret):
    assert not any(map(str.isalnum, masked(f"({secret})")))
    assert masked(f"Use {secret} today").split()[:: len(masked(f"Use {secret} today").split()) - 1] == ["Use", "today"]


@pytest.mark.parametrize(
    "text",
    [
        *("Aurora 9 costs 1,200 euros", "error 404 on the 2nd try", "@support hello", "", "x" * 10**5, "mp3 or 5G"),
        *("It broke.Why?", "and/or", "I am upset", "Thanks. The printer works", "this is OK", "Hi, Vellix broke"),
    ],
)
def test_other_texts_stay_as_they_are(text):
    assert masked(text) == text


def test_copies_quotes_and_repeated_sentences_count_once():
    texts = [
        "Please call me on 0123456",
        "please  CALL me, on 0654321!",
        "It broke. Ann",
        "No luck.\n> Help\nAnn",
        "👍",
        "👎",
    ]
    assert [text.replace(MASK, "_").split() for text in masked_unique_texts(texts)] == [
        text.split() for text in ("Please call me on _", "It broke. Ann", "No luck. _", "👍", "👎")
    ]


@pytest.mark.parametrize("family", ["tuned", "small"])
def test_no_export_holds_a_secret(family, tmp_path, tmp_path_factory):
    if family == "tuned":
        model = tcv_keras.load(run_with_secrets(tmp_path_factory))
        report = model.metrics["saved_model"]
    else:
        model = tcv_keras.fit(ALL_TEXTS, ALL_LABELS, out=tmp_path, epochs=1, **OFFLINE)
        report = model.export(format="web")
    assert "your own list of" in report["carries"]
    files = [file for folder in ("web", "saved_model") for file in (model.run / folder).rglob("*") if file.is_file()]
    assert (
        readable(b"".join(file.read_bytes() for file in files), [*SECRETS, "grobnitz", "writing"])
        == ["grobnitz", "writing"][family == "tuned" :]
    )

    network = model.keras_model
    words = network.conceptualizer.knowledge().words
    assert not {*SECRETS, "4716", "8825", MASK} & set(words)
    pairs = network.ngrams.units.names(words, network.conceptualizer.knowledge().concept_names)
    assert "not working" in pairs
    assert "password is" not in pairs
    has_pairs = any(network.ngrams.units.array("keys").tobytes() in file.read_bytes() for file in files)
    assert has_pairs == ("word pairs" in report["carries"]) == (family == "small")
    # Runs of characters are stored as hashes, which anybody could work out for every run of digits.
    for word, is_known in (("8825", False), ("370400", False), ("pflumm", False), ("writing", True)):
        runs = character_keys(Reading(network.conceptualizer, network.conceptualizer.read([word])).spelling)
        assert np.any(network.characters.units.ids(tf.boolean_mask(runs[:, 2], runs[:, 2] > 0))) == is_known


@pytest.mark.parametrize("kind", ["vectors", "student"])
def test_text_vectors_and_a_teachers_copies_keep_no_secret_either(kind, classifier_run):
    rows = Examples(ALL_TEXTS, [(label,) for label in ALL_LABELS] if kind == "student" else None)
    settings = {"teacher": classifier_run, "epochs": 1} if kind == "student" else {"dimensions": 4, "text_epochs": 1}
    plan = plan_for(rows, "small", **OFFLINE | settings)
    split = Split(rows, rows.take(range(10)), rows.take([]))
    model = train_model(plan, split, load_knowledge_base(plan.knowledge.kb)).model
    assert set(model.conceptualizer.knowledge().words) & {*SECRETS, "4716", "writing"} == {"writing"}


@pytest.mark.parametrize("name", ["ccrcnn", "tuned", "tcv_classifier", "vectors"])
def test_the_export_of_an_older_run_loses_the_words_of_single_texts(name, tmp_path):
    run = tcv_keras.load(stored_run(name, tmp_path, version=2))
    exported = publishable(run.keras_model, run.config)
    before, after = (set(each.conceptualizer.knowledge().words) for each in (run.keras_model, exported))
    assert ("crooked" in before, "crooked" in after, {"working", "vellix"} <= after) == (True, False, True)
    if speller := getattr(exported, "speller", None):
        assert readable(speller.array("letters").tobytes(), ["crooked", "working"]) == ["working"]
