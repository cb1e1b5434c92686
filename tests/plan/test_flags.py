"""The settings that no other test gives each take effect."""

import numpy as np
import pytest
import tensorflow as tf
from bare_training import LABELS, TEXTS, plan_for, train

from tcv_keras import train as command
from tcv_keras.inference.entities import describe_term
from tcv_keras.jobs.source import Source, split_for
from tcv_keras.knowledge.store import KnowledgeBase
from tcv_keras.layers.skip_gram import SkipGram
from tcv_keras.training import building, fitting
from tcv_keras.training.tcv.passes import VectorTrainer


def test_the_split_seed_draws_the_texts_and_the_seed_does_not():
    source = Source(TEXTS, LABELS)
    plain, other_seed, other_split = (
        split_for(source, source.read(), plan_for(train_size=50, **given)).train.texts
        for given in ({}, {"seed": 1}, {"split_seed": 1})
    )
    assert plain == other_seed != other_split


def test_corrections_reach_the_source():
    command.COMMAND.flags.unparse_flags()
    command.COMMAND.flags(["train", "--data=tickets.csv", "--corrections=fixed.csv"])
    assert command.COMMAND.source().corrections == "fixed.csv"


@pytest.mark.parametrize(("column", "likeliest"), [("sold", "printer"), ("returned", "scanner")])
def test_the_count_column_decides_which_concept_is_typical(tmp_path, column, likeliest):
    (tmp_path / "list.csv").write_text("product,category,sold,returned\nVellix,printer,9,1\nVellix,scanner,2,7\n")
    settings = plan_for(kb=tmp_path / "list.csv", count_column=column).knowledge
    knowledge = KnowledgeBase.open(Source().knowledge_folder(settings))
    assert describe_term(knowledge, "Vellix")["concepts"][0]["concept"] == likeliest


def test_patience_longest_name_and_shuffle_kb(monkeypatch):
    monkeypatch.setattr(fitting, "_best_epoch", lambda history, _: min(len(history), 1))  # No later epoch is better.
    tiny = {"filters": 2, "context_units": 2, "projection": 4, "ngrams": False, "typos": False}
    model, history = train(epochs=9, patience=2, longest_name=1, shuffle_kb=True, **tiny)
    assert len(history) == 1 + 2
    entities = model.conceptualizer(tf.constant(["Aurora 9", "Vellix"]))["entities"].numpy()
    assert entities.any(axis=1).tolist() == [False, True]
    knowledge = model.conceptualizer.knowledge()
    listed = {"Vellix": "printer", "Inkara": "printer", "Quillon": "phone", "Zephra": "phone"}
    assert {name: describe_term(knowledge, name)["concepts"][0]["concept"] for name in listed} != listed


def test_an_encoder_takes_its_prompt_and_can_be_left_untuned(tiny):
    tuned, frozen = (
        building.encoder(plan_for(**tiny, **given).settings)
        for given in ({}, {"tune_encoder": False, "encoder_prompt": "my printer"})
    )
    assert (len(tuned.prompt), bool(tuned.trainable_weights)) == (0, True)
    assert (len(frozen.prompt) >= 2, bool(frozen.trainable_weights)) == (True, False)


@pytest.mark.parametrize(("subsample", "common_share"), [(0, 1), (0.01, 0.1 + 0.01)])
def test_subsampling_thins_out_only_the_common_units(subsample, common_share):
    # By word2vec's formula, a unit a hundred times as common as the setting keeps sqrt(0.01) + 0.01 of its uses.
    units = np.array([1] * 20_000 + [2] * 10)
    settings = plan_for(model="tcv", subsample=subsample).settings
    trainer = VectorTrainer(SkipGram(3, 2), np.bincount(units), 0.025, settings.subsample, 1)
    kept = np.bincount(trainer._thinned(units, np.zeros_like(units))[0])
    assert (kept[1] / 20_000, kept[2]) == (pytest.approx(common_share, abs=0.01), 10)
