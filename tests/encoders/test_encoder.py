"""The pretrained encoder: its tokenisers, its transformer, and the recipes built on it."""

import functools
import json
import shutil
from pathlib import Path

import huggingface_hub.constants
import numpy as np
import pytest
import tensorflow as tf
from bare_training import TEXTS
from checkpoints import WIDTH, write_checkpoint
from conftest import OFFLINE
from finished_runs import assert_exported_and_reported
from numpy.testing import assert_allclose, assert_array_equal
from private_texts import run_with_secrets
from scipy import special

import tcv_keras
from tcv_keras.encoders import checkpoint
from tcv_keras.encoders.checkpoint import Checkpoint
from tcv_keras.encoders.loading import build_encoder
from tcv_keras.encoders.word_vectors import load_vectors
from tcv_keras.knowledge.sources import load_knowledge_base
from tcv_keras.layers.conceptualizer import Conceptualizer
from tcv_keras.models.reading import Reading
from tcv_keras.training.encoded_rows import RowEncoder

SAMPLES = [*TEXTS[:40], "Naïve CAFÉ, isn't it?", "wi-fi 3.5 €20 🙂 東京", "aaaaaaa tttt", "x"]
SMALL = {"encoder_blocks": 0, "filters": 16, "context_units": 8, "concept_width": 8, **OFFLINE}


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    return write_checkpoint(tmp_path_factory.mktemp("bert"), "bert", TEXTS)


@pytest.fixture(scope="module")
def encoder(bert):
    return build_encoder(Checkpoint(bert), 0, 128)


def test_the_transformer_computes_berts_equations_whatever_the_padding(bert):
    checkpoint = Checkpoint(bert)
    weight, ids = checkpoint._weights.get_tensor, checkpoint.pieces(TEXTS[:1], special=True)[0]

    def dense(name, states):
        return states @ weight(f"{name}.weight").T + weight(f"{name}.bias")

    def norm(name, states):
        standard = (states - states.mean(1, keepdims=True)) / states.std(1, keepdims=True)
        return standard * weight(f"{name}.weight") + weight(f"{name}.bias")

    tables = [weight(f"embeddings.{kind}_embeddings.weight") for kind in ("word", "position", "token_type")]
    states = norm("embeddings.LayerNorm", tables[0][ids] + tables[1][: len(ids)] + tables[2][0])
    for block in ("encoder.layer.0", "encoder.layer.1"):
        parts = (np.hsplit(dense(f"{block}.attention.self.{part}", states), 2) for part in ("query", "key", "value"))
        heads = [special.softmax(q @ k.T / (WIDTH / 2) ** 0.5, 1) @ v for q, k, v in zip(*parts, strict=True)]
        attended = dense(f"{block}.attention.output.dense", np.hstack(heads))
        states = norm(f"{block}.attention.output.LayerNorm", states + attended)
        inner = dense(f"{block}.intermediate.dense", states)
        states = norm(f"{block}.output.LayerNorm", states + dense(f"{block}.output.dense", inner * special.ndtr(inner)))

    padded = tf.constant([[*ids, 0, 0, 0]])
    assert_allclose(checkpoint.transformer()(padded, padded > 0)[0, : len(ids)], states, atol=1e-4)


def test_each_token_gets_the_mean_of_its_pieces(encoder):
    text = tf.constant(["my qqq"])  # [CLS] my q ##q ##q [SEP]
    pieces = encoder.transformer(*encoder.read(text)[:2]).numpy()[0]
    assert len(pieces) == 6
    assert_allclose(encoder(text)[0], [pieces.mean(0), pieces[1], pieces[2:5].mean(0)], atol=1e-5)


def test_a_frozen_encoder_encodes_each_text_once(encoder, monkeypatch):
    conceptualizer, texts = Conceptualizer(load_knowledge_base("none")), ["", *TEXTS[:5]]
    keeper = RowEncoder(conceptualizer, functools.partial(Reading, conceptualizer), encoder, keep_states=True)
    rows = keeper.rows(texts)
    keeper.stack(rows[::-1])
    monkeypatch.setattr(keeper, "_lower", lambda *_: pytest.fail("Encoded again"))
    for row, text in zip(rows[1:], texts[1:], strict=True):
        # The states are kept in float16.
        assert_allclose(keeper.states(keeper.stack([row])), encoder(tf.constant([text])), atol=0.01)


def test_a_model_that_another_program_has_partly_cached_is_not_taken_for_whole(tmp_path, monkeypatch):
    model, commit = tmp_path / "models--maker--encoder", "1" * 40
    for part in ("refs", f"snapshots/{commit}"):
        (model / part).mkdir(parents=True)
    (model / "refs" / "main").write_text(commit)
    folder = model / "snapshots" / commit
    write_checkpoint(folder, "bert", TEXTS)
    (folder / "tokenizer_config.json").write_text("{}")
    (folder / "modules.json").unlink(missing_ok=True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(tcv_keras.InputError, match="Check the name and the connection"):
        Checkpoint("maker/encoder")
    (folder / "modules.json").write_text("[]")
    assert Checkpoint("maker/encoder").revision == f"maker/encoder@{commit}"


@pytest.mark.parametrize(("capabilities", "expected"), [([(7, 5)], False), ([(8, 0), (7, 0)], False), ([(8, 6)], True)])
def test_bfloat16_is_used_only_on_gpus_that_have_it(monkeypatch, capabilities, expected):
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: capabilities)
    monkeypatch.setattr(tf.config.experimental, "get_device_details", lambda gpu: {"compute_capability": gpu})
    assert checkpoint.gpus_have_bfloat16() == expected
    assert checkpoint.fastest_weights().dtype == ("bfloat16" if expected else "float32")


@pytest.mark.parametrize(
    ("flags", "policy"),
    [("avx512f avx512_bf16", "bfloat16"), ("avx512f avx512_vnni", "float32"), (None, "float32")],
)
def test_bfloat16_is_used_only_where_the_processor_has_it(tmp_path, monkeypatch, flags, policy):
    if flags:
        (tmp_path / "cpuinfo").write_text(f"flags\t: {flags}\n")
    monkeypatch.setattr(checkpoint, "_PROCESSOR", tmp_path / "cpuinfo")
    monkeypatch.setattr(tf.config, "list_logical_devices", lambda kind: [])
    assert checkpoint.fastest_weights().dtype == policy


def test_the_accurate_classifier_serves_raw_text_without_its_checkpoint(tmp_path_factory):
    run = run_with_secrets(tmp_path_factory)
    model, texts = tcv_keras.load(run), ["My Vellix is not working.", "", "🙂", "word " * 300]
    assert not Path(model.config["settings"]["encoder"]).exists()
    assert model.metrics["test"]["accuracy"] >= 0.6
    served = tf.saved_model.load(str(run / "saved_model" / "1"))
    labels = served.signatures["serving_default"](text=tf.constant(texts))["label"].numpy()
    assert [label.decode() for label in labels] == [answer["label"] or "" for answer in model.predict(texts)]
    assert model.explain(texts[0])[0]["explanation"]["concepts"][0]["concept"] == "printer"
    with pytest.raises(tcv_keras.InputError, match="--teacher"):
        model.export(format="tflite")


def test_tuning_moves_the_encoder_of_a_pair_model(bert, encoder, tmp_path):
    pairs = [(text, other) for at, text in enumerate(TEXTS[:50]) for other in (TEXTS[-at - 1], f"{text} Thanks.")]
    scores = [1, 5] * 50
    settings = SMALL | {"encoder": bert, "epochs": 2, "dimensions": 8}
    tuned = tcv_keras.fit(pairs, scores, out=tmp_path / "run", **settings)
    assert_exported_and_reported(tuned, pairs[:10])
    model = tuned.keras_model
    before, after = (each.transformer.blocks[0].query.kernel.numpy() for each in (encoder, model.encoder))
    assert 0 < np.abs(after - before).max() < 0.01
    one, other = model([tf.constant(pairs[0]), tf.constant(pairs[0][::-1])]).numpy()
    assert one == pytest.approx(other, abs=1e-5)
    assert tuned.export(format="tflite", quantize="none")["largest_difference"] < 1e-3
    assert tuned.export(tmp_path / "int8.tflite")["largest_difference"] < 0.05


def test_static_vectors_are_derived_for_any_word_and_cached(bert):
    first, again = (load_vectors(bert, ["working", "zzqx"]) for _ in range(2))
    assert {"my", "working", "zzqx"} <= first.keys()
    assert np.linalg.norm(first["zzqx"]) == pytest.approx(1, abs=0.01)
    assert_array_equal(first["zzqx"], again["zzqx"])


def test_a_model_that_is_no_encoder_is_refused(bert, tmp_path):
    folder = shutil.copytree(bert, tmp_path / "decoder")
    (folder / "config.json").write_text(json.dumps({"model_type": "gpt2"}))
    with pytest.raises(tcv_keras.InputError, match="not an encoder"):
        build_encoder(Checkpoint(str(folder)), 0, 128)


def altered(folder, target, files):
    """A copy of a model with these JSON files added, or their keys changed."""
    shutil.copytree(folder, target)
    for name, content in files.items():
        (target / name).parent.mkdir(exist_ok=True)
        if (target / name).exists():
            content = json.loads((target / name).read_text()) | content
        (target / name).write_text(json.dumps(content))
    return Checkpoint(str(target))


def modules(*kinds):
    return [{"path": kind, "type": f"sentence_transformers.models.{kind}"} for kind in ("Transformer", *kinds)]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"config.json": {"hidden_act": "mish"}}, "hidden_act 'mish'"),
        ({"config.json": {"position_embedding_type": "relative_key"}}, "position_embedding_type 'relative_key'"),
        ({"modules.json": modules("Pooling", "Dense")}, "a Dense module"),
        (
            {"modules.json": modules("Pooling"), "Pooling/config.json": {"pooling_mode_max_tokens": True}},
            "by max_tokens",
        ),
    ],
)
def test_what_would_be_misread_is_refused_by_name(bert, tmp_path, files, cause):
    with pytest.raises(tcv_keras.InputError, match=f"other .*{cause}"):
        build_encoder(altered(bert, tmp_path / "other", files), 0, 128)


def test_the_activation_the_pooling_and_the_prompt_are_the_models_own(bert, tmp_path):
    files = {
        "config.json": {"hidden_act": "relu"},
        "modules.json": modules("Pooling", "Normalize"),
        "Pooling/config.json": {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False},
        "config_sentence_transformers.json": {"prompts": {"ask": "my: "}, "default_prompt_name": "ask"},
    }
    checkpoint = altered(bert, tmp_path / "own", files)
    encoder, ids = build_encoder(checkpoint, 0, 128), tf.constant(checkpoint.pieces(["my: working"], special=True))
    assert_array_equal(encoder.transformer.blocks[0].activation(tf.constant([-1.0, 2.0])), [0, 2])
    pieces = encoder.transformer(ids, ids > 0).numpy()[0]  # [CLS] my : working [SEP]
    assert_allclose(encoder(tf.constant(["working"]))[0], pieces[[0, 3]], atol=1e-5)


def test_an_e5_model_gets_its_prompt_unless_told_otherwise(bert, tmp_path):
    checkpoint = altered(bert, tmp_path / "e5-small-v2", {})
    assert list(build_encoder(checkpoint, 0, 128).prompt) == checkpoint.pieces(["query:"])[0]
    assert build_encoder(checkpoint, 0, 128, prompt="").prompt == ()


def test_a_model_is_found_in_the_home_folder_and_by_its_revision(bert, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    commit, repository = "a" * 40, tmp_path / "models--maker--tiny"
    altered(bert, repository / "snapshots" / commit, {"tokenizer_config.json": {}, "modules.json": []})
    (repository / "refs").mkdir()
    (repository / "refs" / "v2").write_text(commit)
    assert Checkpoint("maker/tiny@v2").revision == Checkpoint(f"maker/tiny@{commit}").revision == f"maker/tiny@{commit}"
    assert Checkpoint(f"~/{repository.name}/snapshots/{commit}").depth == 2
    with pytest.raises(tcv_keras.InputError, match="There is no folder"):
        Checkpoint("~/absent")
