"""Each benchmark, from a few invented rows in its original format."""

import hashlib
import json
import logging
import tarfile

import pytest

from tcv_keras.data.benchmarks import MovieReviewSentences, repair_title
from tcv_keras.data.examples import Examples
from tcv_keras.data.tasks import load_task
from tcv_keras.errors import InputError

MR = {"rt-polarity.neg": b"dull \x97 a clich\xe9\x85and long \nflat \n", "rt-polarity.pos": b"a joy \n"}
SICK_HEADER = b"pair_ID\tsentence_A\tsentence_B\trelatedness_score\tentailment_judgment\r\n"
YELP_EXPORT = b'review_id,stars,text\na,5,"Great soup.\nGreat bread."\nb,1,Cold tea and a long wait\n'
YELP_SS = {
    f"yelp-2013-seg-20-20.{split}.ss": f"u\t\tp\t\t4\t\t{split} soup\nu\t\tp\t\t2\t\t{split} tea\n".encode()
    for split in ("train", "dev", "test")
}


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Returns a function that writes files into a task's folder, then loads the task."""
    monkeypatch.setenv("TCV_CACHE", str(tmp_path / "cache"))

    def write_and_load(task, files):
        for name, content in files.items():
            path = tmp_path / task / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        return load_task(task, tmp_path)

    return write_and_load


def test_mr_reads_the_same_from_the_original_and_from_nltks_conversion(load):
    original = load("mr", MR)
    assert original.train == Examples(
        ["dull — a cliché and long", "flat", "a joy"], [("negative",), ("negative",), ("positive",)]
    )
    assert (original.dev, original.test) == (None, None)
    assert original.checksums == {name: hashlib.sha256(content).hexdigest() for name, content in MR.items()}
    converted = {name: content.decode("latin-1").replace("\x85", " ").encode() for name, content in MR.items()}
    assert load("mr", converted).train == original.train


def test_only_the_benchmarks_row_counts_earn_its_name(load):
    small = load("mr", MR)
    assert small.name == "mr-partial"
    assert "3 of the 10,662 sentences" in small.notes[0]
    lines = [f"sentence {number}" for number in range(5331)]
    whole = load("mr", dict.fromkeys(MR, "\n".join(lines).encode()))
    assert (whole.name, whole.notes) == ("mr", ())
    assert whole.train.texts == lines * 2


def test_a_second_load_does_not_parse_the_source(load, monkeypatch):
    first = load("mr", MR)
    monkeypatch.setattr(MovieReviewSentences, "rows", None)
    assert load("mr", MR) == first


def test_a_benchmark_that_another_process_prepared_meanwhile_is_read(load, monkeypatch):
    def load_after_another(builder):
        monkeypatch.delattr(MovieReviewSentences, "load")
        assert load("mr", MR).train.texts[-1] == "a joy"
        return builder.load()

    monkeypatch.setattr(MovieReviewSentences, "load", load_after_another, raising=False)
    assert load("mr", MR).train.texts[-1] == "a joy"


def test_tfds_says_nothing(load, capsys, caplog):
    caplog.set_level(logging.INFO)
    load("mr", MR)
    load("mr", MR)
    assert capsys.readouterr() == ("", "")
    assert [message.split(" from ")[0] for message in caplog.messages] == ["Preparing mr"]


def test_trec_keeps_the_coarse_class(load):
    train = b"LOC:city Where is S\xe3o Paulo ?\nNUM:date When is 9:30 ?\n"
    trec = load("trec", {"train_5500.label": train, "TREC_10.label": b"HUM:ind Who sang ?\n"})
    assert trec.train == Examples(["Where is São Paulo ?", "When is 9:30 ?"], [("location",), ("number",)])
    assert trec.test == Examples(["Who sang ?"], [("human",)])


def test_ag_takes_titles_and_prefers_the_whole_training_file(load):
    test = b'"4","Probe lands","It landed."\n'
    partial = load("ag", {"train_titles_partial.csv": b'"3","Bank #39;s loss"\n', "test.csv": test})
    assert partial.train == Examples(["Bank's loss"], [("Business",)])
    assert partial.test == Examples(["Probe lands"], [("Sci/Tech",)])
    assert partial.name == "ag-partial"
    assert "1 of the 120,000 titles" in partial.notes[0]
    assert load("ag", {"train.csv": b'"2","Cup won","At last."\n'}).train == Examples(["Cup won"], [("Sports",)])


@pytest.mark.parametrize(
    ("broken", "repaired"),
    [
        ("R amp;D at Smith  amp; Sons", "R&D at Smith & Sons"),
        ("A  quot;fair quot; deal", 'A "fair" deal'),
        ("#39;Tis  #36;5 or \\$6", "'Tis $5 or $6"),
        ("Talks go on &lt;b&gt;...&lt;/b&gt;", "Talks go on ..."),
        ("Oil Up; S&P\\falls #151;fast", "Oil Up; S&P falls—fast"),
    ],
)
def test_ag_titles_are_repaired(broken, repaired):
    assert repair_title(broken) == repaired


def test_sick_has_three_splits_of_scored_pairs(load):
    rows = {
        "SICK_train.txt": b'1\tA "cat sits\tA cat rests\t4.3\tNEUTRAL\r\n',
        "SICK_trial.txt": b"2\tA dog runs\tA man cooks\t1\tNEUTRAL\r\n",
        "SICK_test_annotated.txt": b"3\tRain falls\tIt rains\t3.665\tENTAILMENT\r\n",
    }
    sick = load("sick", {name: SICK_HEADER + row for name, row in rows.items()})
    assert sick.train == Examples(['A "cat sits'], texts_b=["A cat rests"], scores=[4.3])
    assert (sick.dev.scores, sick.test.scores) == ([1.0], [3.665])


def test_imdb_reads_the_same_packed_and_unpacked(load, tmp_path):
    reviews = {
        "train/pos/10_9.txt": b"Tenth",
        "train/pos/2_8.txt": b"Fine.<br />Really.",
        "train/neg/0_1.txt": b"Poor",
        "train/unsup/0_0.txt": b"Unlabelled",
        "train/urls_pos.txt": b"An address",
        "test/neg/0_3.txt": b"Weak",
    }
    unpacked = load("imdb", {f"aclImdb/{name}": review for name, review in reviews.items()})
    with tarfile.open(tmp_path / "imdb/aclImdb_v1.tar.gz", "w:gz") as archive:
        archive.add(tmp_path / "imdb/aclImdb", "aclImdb")
    packed = load("imdb", {})
    assert list(packed.checksums) == ["aclImdb_v1.tar.gz"]
    train = Examples(["Poor", "Fine.\nReally.", "Tenth"], [("negative",), ("positive",), ("positive",)])
    assert packed.train == unpacked.train == train
    assert packed.test == unpacked.test == Examples(["Weak"], [("negative",)])


def test_banking77_reads_the_same_from_a_copy_in_another_order(load):
    original = b'text,category\r\n"\nWhere is my card, please?",card_arrival\r\nWhat rate? ,Exchange_rate\r\n'
    copy = b'text,label\nWhat rate?,Exchange_rate\n"Where is my card, please?",card_arrival\n'
    bank = load("banking77", {"train.csv": original, "test.csv": copy})
    expected = Examples(["What rate?", "Where is my card, please?"], [("Exchange_rate",), ("card_arrival",)])
    assert bank.train == bank.test == expected


def test_clinc150_reads_the_same_from_tables_and_from_its_json_file(load):
    tables = load(
        "clinc150", {f"{part}.csv": f"text,label\n{part} it,a\n".encode() for part in ("train", "dev", "test")}
    )
    parts = {"train": [["train it", "a"]], "val": [["dev it", "a"]], "test": [["test it", "a"]]}
    original = load("clinc150", {"data_full.json": json.dumps(parts | {"oos_test": [["no", "oos"]]}).encode()})
    assert list(original.checksums) == ["data_full.json"]
    assert (original.train, original.dev, original.test) == (tables.train, tables.dev, tables.test)
    assert original.dev == Examples(["dev it"], [("a",)])


def test_ohsumed_takes_each_papers_title_and_names_its_folder(load):
    papers = {"training/C04/0000001": b"A tumour.\n Its abstract.\n", "test/C23/0000002": b"A fever.\n More.\n"}
    ohsumed = load("ohsumed", {f"ohsumed_single_23/{name}": paper for name, paper in papers.items()})
    assert ohsumed.train == Examples(["A tumour."], [("Neoplasms",)])
    assert ohsumed.test == Examples(["A fever."], [("Pathological Conditions, Signs and Symptoms",)])


def test_yelps_benchmark_files_win_over_an_export(load):
    files = {
        "train.csv": b'"5","Good.\\nA \\""gem\\""."\n',
        "test.csv": b'"1","Bad."\n',
        "yelp.csv": YELP_EXPORT,
    }
    yelp = load("yelp", files)
    assert yelp.train == Examples(['Good.\nA "gem".'], [("5",)])
    assert yelp.name == "yelp-partial"


def test_a_yelp_export_wins_over_demo_files_and_is_called_a_sample(load):
    yelp = load("yelp", {"yelp.csv": YELP_EXPORT} | {f"demo.{name}": rows for name, rows in YELP_SS.items()})
    assert yelp.train == Examples(["Great soup.\nGreat bread.", "Cold tea and a long wait"], [("5",), ("1",)])
    assert yelp.name == "yelp-sample"
    assert "yelp.csv, which is not the Yelp Review Full benchmark" in yelp.notes[0]


def test_the_papers_yelp_set_keeps_its_own_name_and_splits(load):
    yelp = load("yelp", YELP_SS)
    assert yelp.name == "yelp-2013"
    assert yelp.train == Examples(["train soup", "train tea"], [("4",), ("2",)])
    assert (yelp.dev.texts[0], yelp.test.texts[0]) == ("dev soup", "test soup")


@pytest.mark.parametrize(
    ("task", "files", "message"),
    [
        ("sst", {}, "choose one of mr, trec, ag, sick, imdb, yelp"),
        ("mr", dict.fromkeys(MR, b"\n"), "has no train examples"),
        (
            "trec",
            {"train.txt": b"HUM:ind Who ?\nWhy not ?\n", "test.txt": b"HUM:ind Who ?"},
            "train example 2",
        ),
        ("ag", dict.fromkeys(["train.csv", "test.csv"], b"Class,Title\n"), "train.csv is malformed"),
        ("ohsumed", {}, "has no download: save https://github.com/.* in .*ohsumed/$"),
        ("clinc150", {"data_full.json": b"<html>"}, "data_full.json is malformed"),
        ("imdb", {"aclImdb.tar.gz": b"<html>"}, "aclImdb.tar.gz is malformed"),
    ],
)
def test_bad_input_gets_one_line(load, task, files, message):
    with pytest.raises(InputError, match=message) as raised:
        load(task, files)
    assert "\n" not in str(raised.value)
