"""What a large corpus relies on: texts on disk, shards that resume, and Apache Beam."""

import csv
import dataclasses
import os

import keras
import numpy as np
import pytest
from bare_training import TEXTS, plan_for
from conftest import PRODUCTS, TICKETS, call_command, run_command
from numpy.testing import assert_array_equal

from tcv_keras.data.examples import Examples
from tcv_keras.data.splits import sample
from tcv_keras.encoders import lexicon
from tcv_keras.errors import InputError
from tcv_keras.files import streaming
from tcv_keras.files.streaming import read_ahead
from tcv_keras.jobs.beam import run_pipeline
from tcv_keras.jobs.launch import launch
from tcv_keras.jobs.source import Source, split_for
from tcv_keras.jobs.train import input_checksums
from tcv_keras.knowledge.sources import compiled_folder, load_knowledge_base
from tcv_keras.layers.conceptualizer import Conceptualizer
from tcv_keras.plan.options import Options
from tcv_keras.plan.settings import KnowledgeSettings
from tcv_keras.tables.columns import Columns
from tcv_keras.tables.text_files import Dialect
from tcv_keras.training.progress import TrainingProgress
from tcv_keras.training.tcv import corpus
from tcv_keras.training.tcv.passes import VectorTrainer
from tcv_keras.training.tcv.text_vectors import conceptualize_chunks, train_text_vectors


def test_a_file_spooled_to_disk_reads_as_one_held_in_memory(monkeypatch):
    held = Source(TICKETS).read().train
    monkeypatch.setattr(streaming, "MOST_CHARACTERS_IN_MEMORY", 500)
    spooled = Source(TICKETS).read().train
    assert isinstance(spooled.texts, streaming.Spool)
    assert dataclasses.replace(spooled, texts=list(spooled.texts)) == held
    assert list(spooled.take([7, 3, 199]).take([2, 0]).texts) == [TEXTS[199], TEXTS[7]]
    assert (spooled.texts[-1], list(spooled.texts[5:7]), len(spooled.take([]))) == (TEXTS[-1], TEXTS[5:7], 0)


def test_reading_ahead_keeps_the_order_and_takes_only_one_source_more():
    sources = iter(["1", "2", "3", "x", "5"])
    pieces = read_ahead(int, sources)
    assert [next(pieces) for _ in range(3)] == [1, 2, 3]
    assert list(sources) == ["5"]
    with pytest.raises(ValueError, match="'x'"):
        next(pieces)
    assert not list(read_ahead(int, []))


def test_conceptualizing_resumes_at_its_shard(tmp_path, monkeypatch):
    monkeypatch.setattr(corpus, "SHARD_TEXTS", 4)
    texts, calls = [str(number) for number in range(1, 13)], []

    def conceptualize(batch):
        calls.append(batch)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return np.array(batch, int), -np.array(batch, int)

    with pytest.raises(KeyboardInterrupt):
        corpus.write_corpus(texts, conceptualize, tmp_path)
    words, senses = np.hstack(list(corpus.write_corpus(texts, conceptualize, tmp_path).chunks()))
    assert len(calls) == 4
    assert calls[2] == calls[1]
    assert sorted(words) == sorted(-senses) == list(range(1, 13))


def test_long_texts_are_spread_over_more_shards(tmp_path, monkeypatch):
    monkeypatch.setattr(corpus, "SHARD_CHARACTERS", 100)
    for texts, sizes in ((["x" * 50] * 6, [2, 2, 2]), (["x" * 500], [1])):
        written = corpus.write_corpus(texts, lambda batch: (np.zeros(len(batch)),) * 2, tmp_path)
        assert [len(words) for words, _ in written.chunks()] == sizes


def test_a_sample_keeps_the_rarest_class():
    examples = Examples(list(map(str, range(1000))), [("common",)] * 999 + [("rare",)])
    assert sample(examples, 10).labels == [("common",)] * 9 + [("rare",)]


def test_train_size_applies_to_texts_without_labels():
    dataset = Source(TEXTS).read()
    split = split_for(Source(TEXTS), dataset, plan_for(dataset.train, train_size=30))
    assert len(set(split.train.texts)) == 30


def test_repeats_without_labels_are_refused(tmp_path):
    threads = os.environ.get("TF_NUM_INTRAOP_THREADS")
    with pytest.raises(InputError, match="no labels"):
        launch(Source(TEXTS), Options.of(model="tcv", seeds=2, workers=2), tmp_path / "run", overwrite=False)
    assert os.environ.get("TF_NUM_INTRAOP_THREADS") == threads


def test_another_column_of_the_same_file_does_not_resume_its_progress(tmp_path):
    (tmp_path / "a.csv").write_text("".join(f"ticket number {row},{row % 2},{row % 3}\n" for row in range(30)))
    first, again, other = (
        input_checksums(
            Source(tmp_path / "a.csv", columns=Columns(1, label)).read(),
            plan_for(recipe="small"),
            compiled_folder("none"),
        )
        for label in (2, 2, 3)
    )
    assert first == again != other


def test_several_threads_conceptualize_into_the_same_shards(tmp_path):
    conceptualize = conceptualize_chunks(Conceptualizer(load_knowledge_base(str(PRODUCTS)))).batch
    (alone,), (shared,) = (
        corpus.write_corpus(TEXTS * 10, conceptualize, tmp_path / str(workers), workers).shards for workers in (1, 3)
    )
    chunks = list(corpus.read_shard(alone))
    assert len(chunks) > 3
    assert_array_equal(np.hstack(list(corpus.read_shard(shared))), np.hstack(chunks))


def test_vectors_resume_at_their_shard_and_end_as_if_unbroken(tmp_path, monkeypatch):
    monkeypatch.setattr(corpus, "SHARD_TEXTS", 70)
    settings = {"vectors": "none", "dimensions": 8, "skip_gram_epochs": 1, "text_epochs": 1}
    plan, knowledge = plan_for(model="tcv", **settings), load_knowledge_base(str(PRODUCTS))
    text_pass, passes = VectorTrainer.text_pass, []

    def counted(*arguments):
        passes.append(1)
        if len(passes) == 5:
            raise KeyboardInterrupt
        text_pass(*arguments)

    def train(folder):
        keras.utils.set_random_seed(0)
        return train_text_vectors(plan, TEXTS, knowledge, TrainingProgress(folder)).pool.array("vectors")

    monkeypatch.setattr(VectorTrainer, "text_pass", counted)
    unbroken = train(None)
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path)
    assert_array_equal(train(tmp_path), unbroken)
    assert len(passes) == 3 + 2 + 2


def test_a_large_knowledge_base_keeps_its_commonest_entities_those_of_training_and_the_users_own(tmp_path, monkeypatch):
    public, own = tmp_path / "hearst_counts.csv", tmp_path / "own.csv"
    public.write_text("instance,concept,count\napple,fruit,9\npear,fruit,5\nquince,fruit,2\nsloe,fruit,1\n")
    own.write_text("product,category\nVellix,printer\nZephra,phone\n")
    monkeypatch.setattr(lexicon, "MAX_ENTITIES", 1)
    monkeypatch.setattr(lexicon, "MAX_CONCEPTS", 1)
    kept = lexicon.build_lexicon(["two quinces"] * 5, load_knowledge_base(f"{public},{own}"), None).knowledge
    assert list(map(kept.entity_name, range(1, kept.entity_count + 1))) == ["apple", "quince", "vellix", "zephra"]
    assert list(map(kept.entity_name, kept.own_entities)) == ["vellix", "zephra"]


def test_a_large_knowledge_base_keeps_its_commonest_concepts_and_says_so(tmp_path, monkeypatch, caplog):
    rows = "apple,fruit,90\npear,fruit,80\napple,company,1\nibm,company,99\ndell,company,60\noak,tree,7\n"
    file = tmp_path / "hearst_counts.csv"
    file.write_text(f"instance,concept,count\n{rows}")
    monkeypatch.setattr(lexicon, "MAX_CONCEPTS", 1)
    with caplog.at_level("INFO"):
        kept = lexicon.build_lexicon(["an oak"], load_knowledge_base(str(file)), None).knowledge
    found = Conceptualizer(kept, top_concepts=2)(keras.ops.convert_to_tensor(["apple pear ibm oak"], "string"))
    assert kept.concept_names[1:] == ["fruit"]
    assert found["concepts"].numpy()[0, :4].tolist() == [[1, 0], [1, 0], [0, 0], [0, 0]]
    assert found["senses"].numpy()[0, :4].tolist() == [1, 1, 0, 0]
    assert "2 of the knowledge base's 5 entities, and 1 of its 3 concepts" in caplog.text


@pytest.mark.parametrize(("job", "workers"), [("embed", 2), ("conceptualize", 1)])
def test_beam_writes_what_the_single_process_prints(vector_run, tmp_path, job, workers):
    with (tmp_path / "texts.csv").open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream).writerows([("id", "text"), *enumerate(["", "Où est mon Skylo?\n🙂", *TEXTS] * 45)])
    source = f"--run={vector_run}" if job == "embed" else f"--kb={PRODUCTS}"
    flags = [source, f"--data={tmp_path / 'texts.csv'}"]
    runner = ["--direct_running_mode=multi_processing", f"--direct_num_workers={workers}"] * (workers > 1)
    flags += ["--nosense_prior"] * (job == "conceptualize")
    (tmp_path / "part-000099.jsonl.part").write_text("From an interrupted run.")
    run_command("beam", job, *flags, f"--out={tmp_path / 'part'}", "--", *runner)
    shards = sorted(tmp_path.glob("part*"))
    assert len(shards) > 1
    assert "".join(shard.read_text("utf-8") for shard in shards) == call_command(job, *flags)


def conceptualize_with_beam(data, out, *flags):
    run_pipeline("conceptualize", compiled_folder("none"), data, Columns(), out, flags, KnowledgeSettings(), Dialect())


@pytest.mark.parametrize(
    ("flag", "wanted"), [("--runner=Nope", "Nope"), ("--direct_num_workers=two", "invalid int value: 'two'")]
)
def test_a_bad_beam_flag_is_refused_before_anything_is_written(tmp_path, flag, wanted):
    with pytest.raises(InputError, match=wanted):
        conceptualize_with_beam(TICKETS, str(tmp_path / "part"), flag)
    assert not any(tmp_path.iterdir())


def test_beam_leaves_the_files_of_a_longer_prefix_alone(tmp_path):
    folder = tmp_path / "out[1]"
    folder.mkdir()
    others = [folder / "part-2024-000000.jsonl", folder / "part-2024-000001.jsonl.part"]
    for path in others:
        path.touch()
    conceptualize_with_beam(TICKETS, f"{folder}/")
    assert set(folder.iterdir()) == {*others, folder / "part-000000.jsonl"}
    with pytest.raises(InputError, match="already"):
        conceptualize_with_beam(TICKETS, f"{folder}/")


def test_beam_refuses_a_late_bad_row_before_anything_is_written(tmp_path):
    (tmp_path / "a.csv").write_text("id,text\n" + "1,my phone is broken\n" * 5000 + '2,"never closed\n')
    with pytest.raises(InputError, match="line 5002"):
        conceptualize_with_beam(tmp_path / "a.csv", f"{tmp_path}/out/")
    assert not (tmp_path / "out").exists()


def test_a_folder_of_other_files_is_not_taken_for_a_damaged_knowledge_base(tmp_path):
    with pytest.raises(InputError, match="Give the taxonomy files themselves"):
        compiled_folder(str(tmp_path))
