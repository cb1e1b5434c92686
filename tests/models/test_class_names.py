"""Training from the names of classes, from a taxonomy whose concepts are classes, and from unlabelled texts."""

import numpy as np
import pandas as pd
import pytest
from bare_training import LABELS, TEXTS, accuracy, plan_of, train
from conftest import TICKETS, assert_refused, call_command, run_command
from numpy.testing import assert_allclose
from sklearn.preprocessing import normalize

import tcv_keras
from tcv_keras.data.classes import read_classes
from tcv_keras.data.splits import split_dataset
from tcv_keras.export.edge import EdgeModel
from tcv_keras.jobs.source import Source, prepare
from tcv_keras.jobs.train import train_in_memory
from tcv_keras.knowledge.sources import load_knowledge_base
from tcv_keras.layers.class_scores import ClassCosines
from tcv_keras.models.own_lists import named_classes
from tcv_keras.plan.defaults import MULTILINGUAL_ENCODER, NAMES_ENCODER
from tcv_keras.plan.options import Options
from tcv_keras.training.encoder.from_names import refined, text_encoder

CLASSES = {"billing": ["An invoice, or a refund"], "Café": []}


@pytest.mark.parametrize(
    "content",
    [
        'label,description\nbilling,"An invoice, or a refund"\nCafé,\n'.encode(),
        "Description;Label\r\nAn invoice, or a refund;billing\r\n\r\n;Café\r\n".encode("cp1252"),
        "Our teams\n\nclass\tdefinition\nbilling\tAn invoice, or a refund\nCafé\t\nBILLING\t\n".encode("utf-16"),
        'Kind of mail,Example\nbilling,"An invoice, or a refund"\nCafé,\n'.encode(),
        'Teams,desc\nbilling,"An invoice, or a refund"\nCafé,\n'.encode(),
        '```csv\nlabel,description\nbilling,"An invoice, or a refund"\nCafé,\n```\n'.encode(),
    ],
)
def test_a_list_of_classes_as_people_save_it(content, tmp_path):
    (tmp_path / "classes.csv").write_bytes(content)
    assert read_classes(tmp_path / "classes.csv") == CLASSES


def test_a_column_that_is_not_read_is_named(tmp_path, caplog):
    (tmp_path / "classes.csv").write_text("Class name,Owner\nbilling,Ann\nphones,Bo\n")
    assert read_classes(tmp_path / "classes.csv") == {"billing": [], "phones": []}
    assert "not Owner" in caplog.text


def test_a_list_of_classes_in_python(tmp_path):
    given = {"billing": "An invoice, or a refund", "Café": None}
    assert read_classes(given) == read_classes(pd.DataFrame(given.items(), columns=["label", "description"])) == CLASSES
    assert read_classes(CLASSES) == CLASSES
    (tmp_path / "names.txt").write_text("billing\nphones\n")
    assert read_classes(tmp_path / "names.txt") == read_classes(["billing", "phones"]) == {"billing": [], "phones": []}


@pytest.mark.parametrize(
    ("content", "flags", "wanted"),
    [
        ("billing\n", [], "at least two classes"),
        ("label,description\na,b\n,c\n", [], "line 3"),
        ("billing\nphones\n", ["--recipe=small"], "--model=encoder"),
    ],
)
def test_bad_lists_are_refused(content, flags, wanted, tmp_path):
    (tmp_path / "classes.csv").write_text(content)
    assert_refused(run_command("train", "--labels=classes.csv", *flags, check=False, cwd=tmp_path), wanted)


@pytest.mark.parametrize(("settings", "encoder"), [({}, NAMES_ENCODER), ({"language": "de"}, MULTILINGUAL_ENCODER)])
def test_names_alone_get_an_encoder_that_needs_no_tuning(settings, encoder):
    planned = plan_of(Source(classes=["billing", "phones"]), **settings).settings
    assert (planned.encoder, planned.tune_encoder) == (encoder, False)


def test_with_data_a_class_may_have_one_example_or_none():
    source = Source([*TEXTS, "Send me a job"], [*LABELS, "jobs"], classes={"Legal": "A contract", "JOBS": None})
    split = split_dataset(prepare(source, Options.of("small"))[0])
    rows = set(zip(split.train.texts, split.train.labels, strict=True))
    assert {
        ("legal", ("Legal",)),
        ("A contract", ("Legal",)),
        ("Send me a job", ("jobs",)),
        ("jobs", ("jobs",)),
    } <= rows
    assert {*split.dev.texts, *split.test.texts} <= set(TEXTS)


@pytest.mark.usefixtures("no_exports")
def test_names_and_a_taxonomy_make_a_model_that_routes_and_exports(tiny, tmp_path):
    (tmp_path / "classes.txt").write_text("Phones\nprinters\ninvoice\n")
    (tmp_path / "kb.csv").write_text("product,category\nZephra,Devices > Phone > Android\nVellix,Devices > Printer\n")
    flags = "--labels=classes.txt", "--kb=kb.csv", f"--encoder={tiny['encoder']}", "--out=run"
    assert "no score" in call_command("train", *flags, cwd=tmp_path)
    model, texts = (
        tcv_keras.load(tmp_path / "run"),
        ["My Zephra", "Vellix broke", "the invoice", "Zephra, Vellix, Vellix"],
    )
    answers = model.predict(texts)
    assert [answer["label"] for answer in answers[:3]] == ["Phones", "printers", "invoice"]
    assert model.labels == ("Phones", "invoice", "printers")
    model.export(tmp_path / "model.tflite", quantize="none")
    edge = EdgeModel(tmp_path / "model.tflite")
    assert_allclose([edge.run(text)[0] for text in texts], model.predict_proba(texts), atol=1e-4)
    assert model.update(tmp_path / "kb.csv", tmp_path / "again").metrics["update"]["dev"] is None
    with pytest.raises(tcv_keras.InputError, match="Give --threshold"):
        model.predict(texts, min_precision=0.9)


def test_unlabelled_texts_draw_each_class_halfway_to_its_own():
    texts = np.repeat([[0.8, 0, 0.6, 0], [0, 0.8, -0.6, 0]], 1000, axis=0)
    expected = np.array([[1.8, 0, 0.6, 0], [0, 1.8, -0.6, 0], [0, 0, 0, 3.6**0.5]]) / 3.6**0.5
    assert_allclose(refined(np.eye(4)[[0, 1, 3]], texts, scale=30), expected, atol=1e-3)


@pytest.mark.parametrize(("recipe", "encoder"), [("default", "all-MiniLM-L12-v2"), ("accurate", "all-mpnet-base-v2")])
def test_names_alone_get_their_recipes_untuned_encoder(recipe, encoder):
    resolved = plan_of(Source(classes=["phones", "billing"]), recipe).settings
    assert (resolved.encoder, resolved.tune_encoder) == (f"sentence-transformers/{encoder}", False)


def test_unlabelled_texts_draw_the_classes_towards_them(tiny):
    """The tiny encoder is random, so its accuracy would be luck. `benchmarks/routing.py` measures the real gain."""
    names = {"phones": "My Quillon battery", "billing": "invoice refund charged", "printing": "paper ink print"}
    nearness = []
    for settings in ({}, {"unlabelled": str(TICKETS)}):
        source = Source(classes=names)
        model = train_in_memory(source, source.read(), plan_of(source, encoder=tiny["encoder"], kb="none", **settings))
        classes = normalize(model.cosines.class_vectors.numpy())
        vectors = text_encoder(model)(TEXTS)
        centred = normalize(normalize(vectors) - normalize(vectors).mean(axis=0))
        nearness.append((centred @ classes.T).max(axis=1).mean())
    assert nearness[1] > nearness[0] + 0.02


@pytest.mark.parametrize("helps", [False, True])
def test_with_labels_they_are_kept_only_where_they_help(tiny, helps, caplog, monkeypatch):
    caplog.set_level("INFO")
    settings = tiny | {"kb": "none", "epochs": 2, "ngrams": False, "typos": False, "unlabelled": str(TICKETS)}
    proposals = []

    def propose(classes, *_):
        """Swapping the classes round does harm, unless they started swapped the other way."""
        proposals.append(np.roll(classes, 1, axis=0) / np.linalg.norm(classes, axis=1).mean())
        return proposals[-1]

    if helps:
        start = ClassCosines.start_from
        monkeypatch.setattr(
            ClassCosines,
            "start_from",
            lambda layer, *given: (
                start(layer, *given),
                layer.class_vectors.assign(np.roll(layer.class_vectors, -1, 0)),
            ),
        )
        settings |= {"learning_rate": 1e-9, "encoder_rate": 1e-9}
    monkeypatch.setattr("tcv_keras.training.encoder.tuning.refined", propose)
    # A random encoder can tell only such plain texts apart.
    labels = ["my", "the", "is"] * 40
    texts = [" ".join([label] * (3 + at // 3)) for at, label in enumerate(labels)]
    model, history = train(texts, labels, **settings)
    assert f"they are {'kept' if helps else 'left out'}" in caplog.text
    assert len(proposals) == 1 + helps
    assert (
        min(accuracy(model, texts, labels), [each["dev_accuracy"] for each in history if "dev_accuracy" in each][-1])
        > 0.9
    )


def test_a_concept_is_named_like_the_class_with_the_same_signs(tmp_path):
    labels = ["C", "C++", "C#", "A+", "A-", "दिन", "दान"]
    rows = "".join(f"Zephra{letter},{label}\n" for letter, label in zip("abcdefg", labels, strict=True))
    (tmp_path / "kb.csv").write_text("instance,concept\n" + rows, encoding="utf-8")
    knowledge = load_knowledge_base(str(tmp_path / "kb.csv"))
    classes = named_classes(knowledge, labels)
    voted = {name: labels[number - 1] for name, number in zip(knowledge.concept_names, classes, strict=True) if number}
    assert voted == {label.lower(): label for label in labels}
