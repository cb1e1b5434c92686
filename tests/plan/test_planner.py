"""Which model a command trains, and how it says so."""

import dataclasses
import json

import pytest
from bare_training import LABELS, TEXTS, plan_of

from tcv_keras.errors import InputError
from tcv_keras.jobs.source import Source
from tcv_keras.plan.family import DataFacts
from tcv_keras.plan.options import Options
from tcv_keras.plan.planner import Plan, make_plan

SHORT = DataFacts("classes", 400, [60])
LONG, DOCUMENTS = DataFacts("classes", 10_000, [700]), DataFacts("classes", 25_000, [1300])
PAIRS, UNLABELLED = (dataclasses.replace(SHORT, kind=kind) for kind in ("pairs", "unlabelled"))
NAMES = DataFacts("classes", 5, [10], has_only_names=True)

# There is a row for each rule of `choose_family`, in its order.
RULES = [
    (PAIRS, {}, "tcv", "default", "the data is pairs of texts"),
    (PAIRS, {"vectors": "none"}, "tcv", "small", "the data is pairs of texts, and you gave --vectors=none"),
    (PAIRS, {"encoder": "none"}, "tcv", "small", "the data is pairs of texts, and you gave --encoder=none"),
    (dataclasses.replace(LONG, kind="pairs"), {}, "tcv", "small", "the data is pairs of texts, and an encoder would"),
    (PAIRS, {"recipe": "accurate"}, "tcv", "accurate", "the data is pairs of texts"),
    (SHORT, {"model": "tcv"}, "tcv", "small", "--model asks for it"),
    (UNLABELLED, {"recipe": "paper"}, "tcv", "paper", "the texts have no labels"),
    (DOCUMENTS, {"encoder": "mine"}, "tuned", "default", "--encoder asks for an encoder"),
    (DOCUMENTS, {"recipe": "accurate"}, "tuned", "accurate", "--recipe asks for an encoder"),
    (DOCUMENTS, {}, "tcv", "small", "the texts are long, and many enough"),
    (SHORT, {"recipe": "small"}, "ccrcnn", "small", "--recipe asks for it"),
    (SHORT, {"recipe": "paper"}, "ccrcnn", "paper", "--recipe asks for it"),
    (
        SHORT,
        {"recipe": "accurate", "encoder": "none"},
        "ccrcnn",
        "small",
        "you gave --encoder=none, and named no encoder",
    ),
    (SHORT, {"vectors": "glove.txt"}, "ccrcnn", "small", "you gave --vectors=glove.txt, and named no encoder"),
    (SHORT, {"tune_vectors": True}, "ccrcnn", "small", "you gave --tune_vectors, and named no encoder"),
    (SHORT, {"add_concepts": True}, "ccrcnn", "small", "you gave --add_concepts, and named no encoder"),
    (SHORT, {"teacher": "runs/big"}, "ccrcnn", "small", "you gave --teacher=runs/big, and named no recipe"),
    (LONG, {}, "ccrcnn", "small", "an encoder would take too long"),
    (DOCUMENTS, {"time_budget": 60}, "ccrcnn", "small", "an encoder would take too long"),
    (DOCUMENTS, {"model": "ccrcnn"}, "ccrcnn", "small", "an encoder would take too long"),
    (NAMES, {}, "tuned", "default", "an encoder can compare texts with class names"),
    (SHORT, {}, "tuned", "default", "that is the most accurate model"),
    (SHORT, {"teacher": "runs/big", "recipe": "default"}, "tuned", "default", "that is the most accurate model"),
    (SHORT, {"vectors": "encoder"}, "tuned", "default", "that is the most accurate model"),
]


@pytest.mark.parametrize(("data", "given", "family", "recipe", "reason"), RULES)
def test_each_rule_gives_its_family_its_recipe_and_its_reason(data, given, family, recipe, reason):
    plan = make_plan(Options.of(**given), data)
    assert (plan.family.name, plan.recipe) == (family, recipe)
    assert plan.reason.startswith(reason)


@pytest.mark.parametrize(
    ("data", "given", "wanted"),
    [
        (PAIRS, {"model": "ccrcnn"}, "CCRCNN needs single texts with labels"),
        (UNLABELLED, {"model": "ccrcnn"}, "CCRCNN needs single texts with labels"),
        (SHORT, {"model": "tcv", "encoder": "mine"}, "Leave out --encoder"),
        (SHORT, {"recipe": "paper", "encoder": "mine"}, "The recipe paper has no encoder"),
        (SHORT, {"recipe": "small", "vectors": "encoder"}, "Name one with --encoder"),
        (SHORT, {"recipe": "small", "unlabelled": "more.txt"}, "or else a --teacher"),
        (NAMES, {"folds": 2}, "allow no --folds"),
    ],
)
def test_settings_that_no_family_can_meet_are_refused(data, given, wanted):
    with pytest.raises(InputError, match=wanted):
        make_plan(Options.of(**given), data)


@pytest.mark.parametrize(("data", "given"), [rule[:2] for rule in RULES])
def test_a_plan_survives_being_stored(data, given):
    plan = make_plan(Options.of(**given), data)
    assert Plan.from_config(json.loads(json.dumps(plan.as_config())), data.kind) == plan


def test_the_plan_is_logged_and_the_run_stores_it(classifier_run, caplog):
    caplog.set_level("INFO")
    plan = plan_of(Source(TEXTS, LABELS), kb="examples/products.csv", vectors="none")
    reason = "you gave --vectors=none, and named no encoder"
    assert f"Training CCRCNN on word vectors, with the recipe small, because {reason}." in caplog.messages
    config = json.loads((classifier_run / "config.json").read_bytes())
    assert (config["family"], config["recipe"], config["reason"]) == ("ccrcnn", "small", reason)
    assert Plan.from_config(config, "classes") == plan


@pytest.mark.parametrize(("rows", "epochs"), [(50, 12), (300, 8), (4500, 3), (400_000, 1)])
def test_the_epochs_for_pairs_suit_their_number(rows, epochs):
    settings = make_plan(Options.of(), DataFacts("pairs", rows, [50])).settings
    assert (settings.tune_encoder, settings.epochs) == (True, epochs)


def test_a_draw_by_class_is_planned_as_a_file_of_its_size_would_be():
    whole = dataclasses.replace(SHORT, rows=10_000, class_sizes=[6_000, 3_996, 4])
    drawn = make_plan(Options.of(per_class=50), whole)
    assert drawn.changed(per_class=0) == make_plan(Options.of(), dataclasses.replace(SHORT, rows=104))
    with pytest.raises(InputError, match="no classes for --per_class"):
        make_plan(Options.of(per_class=50), PAIRS)
