"""Recipes: which settings apply to which model, how they suit the data, and how `--help` lists them."""

import re

import pytest
from bare_training import LABELS, TEXTS, plan_of
from conftest import run_command

from tcv_keras import InputError, train
from tcv_keras.files import migrations
from tcv_keras.jobs.source import Source
from tcv_keras.plan.options import FIELDS

CLASSES, UNLABELLED = Source(TEXTS, LABELS), Source(TEXTS)
PAIRS = Source(list(zip(TEXTS, TEXTS[::-1], strict=True)), range(len(TEXTS)))


@pytest.mark.parametrize(
    ("source", "settings", "idle"),
    [
        (
            CLASSES,
            {"window": 5, "workers": 2, "filters": 8, "pair_hidden": 3},
            ["window", "workers", "filters", "pair_hidden"],
        ),
        (CLASSES, {"model": "tcv", "window": 5, "filters": 8, "class_weights": "balanced"}, ["filters"]),
        (CLASSES, {"vectors": "none", "encoder_rate": 1e-4, "augmentations": 1}, ["encoder_rate", "augmentations"]),
        (PAIRS, {"pair_hidden": 3, "class_weights": "balanced"}, ["class_weights"]),
        (UNLABELLED, {"model": "tcv", "dropout": 0.1, "dimensions": 8, "epochs": 2}, ["dropout"]),
        (UNLABELLED, {"model": "tcv", "top_concepts": 3, "dev_share": 0.3}, ["top_concepts", "dev_share"]),
    ],
)
def test_a_setting_without_effect_gets_a_warning_and_no_refusal(caplog, source, settings, idle):
    values = plan_of(source, **settings).values
    assert re.findall(r"--(\w+) has no effect", caplog.text) == idle
    assert all(values[name] == value for name, value in settings.items() if name not in idle)


def test_without_labels_the_epochs_are_those_of_the_vectors():
    settings = plan_of(UNLABELLED, model="tcv", epochs=2, text_epochs=5).settings
    assert (settings.skip_gram_epochs, settings.text_epochs) == (2, 5)


def test_help_shows_what_routing_needs_and_helpfull_the_rest_by_model():
    short, full = (run_command("train", flag).stdout for flag in ("--help", "--helpfull"))
    common = set(re.findall(r"(?m)^  --(\w+)", short))
    assert {"data", "kb", "no_class", "rename", "language", "checked", "corrections", "model", "recipe"} <= common
    assert len(common) <= 16
    groups = {part.partition(":")[0]: set(re.findall(r"(?m)^  --(\w+)", part)) for part in full.split("\n\n")}
    assert set.union(*groups.values()) == set(train.COMMAND.flags) > FIELDS.keys()
    assert [title for title, flags in groups.items() if "window" in flags] == ["For --model=tcv"]
    assert [title for title, flags in groups.items() if "typos" in flags] == [
        "For --model=encoder",
        "For --model=ccrcnn",
    ]
    assert "seed" in groups["For every model"]


def test_what_only_a_recipe_sets_is_recorded_but_cannot_be_given():
    assert [plan_of(CLASSES, recipe).values["max_norm"] for recipe in ("small", "paper")] == [0, 3]
    with pytest.raises(InputError, match="no setting 'max_norm'"):
        plan_of(CLASSES, max_norm=1.0)


@pytest.mark.parametrize(("version", "path"), [(1, "abc"), (2, "ac"), (3, "a")])
def test_a_stored_format_passes_through_each_later_step_in_turn(version, path):
    steps = {1: lambda old: {"path": old["path"] + "b"}, 2: lambda old: {"path": old["path"] + "c"}}
    assert migrations.upgraded({"path": "a"}, version, steps) == {"path": path}
