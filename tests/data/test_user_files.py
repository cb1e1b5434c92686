import datetime
import io
import json
import logging
import subprocess
import sys

import pandas as pd
import polars as pl
import pytest

from tcv_keras.data import user_files
from tcv_keras.data.examples import Examples
from tcv_keras.data.user_files import Columns, read_dataset, read_examples, stream_texts
from tcv_keras.errors import InputError
from tcv_keras.jobs.source import Source
from tcv_keras.knowledge.sources import load_knowledge_base
from tcv_keras.tables.text_files import Dialect

TEXTS = ["The app will not start", "I was charged twice", "It crashes on every login", "Please send a refund"]
LABELS = ["bug", "bill", "bug", "bill"]
EXPECTED = Examples(TEXTS, [(label,) for label in LABELS])


def lines(template):
    rows = enumerate(zip(TEXTS, LABELS, strict=True))
    return "".join(template.format(n=n, text=text, label=label) + "\n" for n, (text, label) in rows)


@pytest.fixture
def write(tmp_path):
    def write_file(content, name="data.csv"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content, encoding="utf-8")
        return str(tmp_path / name)

    return write_file


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "LABEL,Text\n" + lines("{label},{text}")),
        ("a.csv", "Tickets\nExported,today\n\nid,Message,Team\n" + lines("{n},{text},{label}")),
        ("a.csv", ",text,label\n" + lines("{n},{text},{label}")),
        ("a.csv", "text,label,2024\n" + lines("{text},{label},{n}")),
        ("a.csv", "Anfrage;Gruppe\n" + lines("{text};{label}")),
        ("a.csv", "text, label\n" + lines("{text}, {label}")),
        ("a.tsv", lines("{label}\t{text}")),
        ("a.jsonl", lines('{{"id": {n}, "text": "{text}", "label": "{label}"}}')),
        (
            "a.json",
            json.dumps([{"text": a, "label": b} for a, b in zip(TEXTS, LABELS, strict=True)], indent=1),
        ),
        ("a.txt", lines("__label__{label} {text}")),
        ("a.ss", lines("user\t\tshop\t\t{label}\t\t{text}")),
    ],
)
def test_formats(write, name, content):
    source = write(content, name)
    assert read_examples(source, Columns()) == EXPECTED
    assert list(stream_texts(source, Columns(), pairs=False)) == [(text,) for text in TEXTS]


def test_a_folder_per_class_with_splits(write, tmp_path):
    for name in (
        "train/bug/1.txt",
        "train/bill/2",
        "test/bug/3.txt",
        "train/bug/.DS_Store",
        "train/bug/4.png",
    ):
        write(name, f"set/{name}")
    dataset = read_dataset(str(tmp_path / "set"), None, Columns())
    assert dataset.train == Examples(["train/bill/2", "train/bug/1.txt"], [("bill",), ("bug",)])
    assert dataset.test == Examples(["test/bug/3.txt"], [("bug",)])


def test_ss_siblings_are_splits(write):
    sources = [write(f"u\t\tp\t\t5\t\t{split} . <sssss> yes\n", f"y.{split}.ss") for split in ("train", "dev", "test")]
    dataset = read_dataset(sources[0], None, Columns())
    assert (dataset.dev.texts, dataset.test.texts) == (["dev .\nyes"], ["test .\nyes"])
    assert list(dataset.checksums) == ["y.train.ss", "y.dev.ss", "y.test.ss"]


def test_inferred_columns_are_announced_and_ambiguous_ones_listed(write, caplog):
    caplog.set_level(logging.INFO)
    source = write("title,body,team\n" + lines("About case number {n},{text},{label}"))
    with pytest.raises(InputError, match=r"--text_column .* 1 'title', 2 'body', 3 'team'"):
        read_examples(source, Columns())
    assert read_examples(source, Columns(text="BODY")) == read_examples(source, Columns(text="2")) == EXPECTED
    assert "label from 'team'" in caplog.text


def test_a_file_sorted_by_class_is_judged_on_all_its_rows(write):
    rows = (f"some words number {n},{'ab'[n // 1500]},{'xy'[n % 2]}\n" for n in range(3000))
    with pytest.raises(InputError, match="--label_column"):
        read_examples(write("text,team,shift\n" + "".join(rows)), Columns())


def test_a_first_row_with_an_odd_label_is_not_a_header(write):
    source = write("unsure,The screen stays black all day\n" + lines("{n},{text}"))
    assert read_examples(source, Columns(label="1")).labels[0] == ("unsure",)


def test_pairs(write):
    source = write("pair_ID\tsentence_A\tsentence_B\trelatedness_score\tjudgment\n1\ta\tb\t4,5\tX\n2\tc\td\t0\tY\n")
    assert read_examples(source, Columns()) == Examples(["a", "c"], texts_b=["b", "d"], scores=[4.5, 0])
    assert list(stream_texts(source, Columns(), pairs=True)) == [("a", "b"), ("c", "d")]


@pytest.mark.parametrize(
    ("name", "content", "separator"),
    [
        ("a.jsonl", '{"text": "x", "labels": ["a", "b"]}\n', None),
        ("a.txt", "__label__a __label__b x\n", None),
        ("a.csv", "text,label\nx,\"['a', 'b']\"\n", None),
        ("a.csv", "text,label\nx,a | b | a\n", "|"),
    ],
)
def test_several_labels(write, name, content, separator):
    assert read_examples(write(content, name), Columns(label_separator=separator)) == Examples(["x"], [("a", "b")])


def test_spellings_merge_across_splits_and_empty_rows_are_counted(write):
    train = write("text,label\na,Bug\nb,Bug\nc,1.0\n,Bug\nd,\ne,#N/A\nf,1.10\n")
    dataset = read_dataset(train, write("text,label\ng, bug \nh,1\n", "test.csv"), Columns())
    assert dataset.train.labels == [("Bug",), ("Bug",), ("1",), ("1.10",)]
    assert dataset.test.labels == [("Bug",), ("1",)]
    assert dataset.notes == (
        "data.csv: 1 row set aside for having no text, the first at line 5.",
        "data.csv: 2 rows set aside for having no label, the first at line 6.",
        "Labels respelled: '1.0' as '1', 'bug' as 'Bug'.",
    )


def test_plain_text_has_no_labels(write):
    source = write('review\nGood, really\n\n"Bad\n', "a.txt")
    assert read_examples(source, Columns(), allow_unlabelled=True) == Examples(["review", "Good, really", '"Bad'])
    assert list(stream_texts(source, Columns(), False)) == [("review",), ("Good, really",), ("",), ('"Bad',)]
    with pytest.raises(InputError, match="no labels"):
        read_examples(source, Columns())


@pytest.mark.parametrize(
    "texts",
    [
        ['It took 1,000 days, "too long" they said'],
        ["Fish &amp;chips, twice"],
        ["It costs 1,000 pounds", "We sold 20,000 of them"],
        [f"We sold {count},000 of them" for count in range(1, 30)],
        [*(f"Well, that was {count} times too many" for count in range(10)), "Fine,thanks"],
        [f"Das Telefon kostet {count},99 Euro" for count in range(10)],
        [f"It costs Rs {count},50,000 here" for count in range(1, 10)],
        [f'He wrote "that makes {count}," and left' for count in range(10)],
        [f"And then there were {count}," for count in range(10)],
    ],
)
def test_plain_lines_that_cut_evenly_by_chance_stay_whole(write, texts):
    assert list(stream_texts(write("\n".join(texts), "a.txt"), Columns(), False)) == [(text,) for text in texts]


def test_a_short_table_in_a_plain_file_is_still_cut(write):
    content = "id|text\n1|Late, and so cold\n"
    assert list(stream_texts(write(content, "a.txt"), Columns(), False)) == [("Late, and so cold",)]


@pytest.mark.parametrize(
    ("content", "name"),
    [
        ("1|{}\n2|{}\n", "a.csv"),
        ("Label | Text\nbad | {}\ngood | {}\n", "a.txt"),
        ('Export of tickets\ntext, label\n"{}", bad\n"{}", good\n', "a.csv"),
    ],
)
def test_keys_or_a_header_tell_a_table_from_prose(write, content, name):
    texts = ["Late, and so cold", "Fine, thanks a lot"]
    assert list(stream_texts(write(content.format(*texts), name), Columns(), False)) == [(text,) for text in texts]


def test_a_mark_inside_quotes_is_no_separator(write):
    assert list(stream_texts(write('1,"Late; and so cold"\n'), Columns(), False)) == [("Late; and so cold",)]


def test_a_lone_unquoted_column_of_a_csv_file_keeps_its_commas(write):
    texts = ["Well, that was fine", "Sorry, not today", "It costs 1,000 pounds"]
    assert list(stream_texts(write("\n".join(["text", *texts])), Columns(), False)) == [(text,) for text in texts]


def test_streaming_keeps_empty_texts_and_needs_no_label(write):
    source = write("id,text\n1,a\n2,\n\n3,c\n")
    assert list(stream_texts(source, Columns(label="absent"), False)) == [("a",), ("",), ("c",)]


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"\xef\xbb\xbfa\tb\xff\r\n\nalone\n")))
    pairs = stream_texts("-", Columns(), pairs=True)
    assert [next(pairs), next(pairs)] == [("a", "b\ufffd"), ("", "")]
    with pytest.raises(InputError, match="line 3"):
        next(pairs)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "text,label\n", "no rows of data"),
        ("a.csv", "text,label\na,x\nb,x\nc, d,y\n", "line 4 has 3 cells"),
        ("a.csv", "text,text_b,score\na,b,1\nc,d,2\ne,f,high\n", "line 4: the score 'high'"),
        ("a.jsonl", '{"text": "a", "label": 1}\n{"text": \n', "line 2 is not JSON"),
    ],
)
def test_refusals(write, name, content, message):
    with pytest.raises(InputError, match=message):
        read_dataset(write(content, name), None, Columns())


def test_a_missing_file(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        read_dataset(str(tmp_path / "absent.csv"), None, Columns())


def test_limits(write, monkeypatch):
    source = write("text,label\n" + "word " * 2_000_000 + "end,a\nshort,b\n")
    assert len(read_examples(source, Columns()).texts[0]) == 10_000_003
    monkeypatch.setattr(user_files, "MOST_ROWS", 1)
    with pytest.raises(InputError, match="over the limit"):
        read_examples(source, Columns())


def test_the_readers_do_not_import_tensorflow():
    modules = "tcv_keras.data.user_files, tcv_keras.knowledge.taxonomy, tcv_keras.encoders.vector_files"
    subprocess.run([sys.executable, "-c", f"import sys, {modules}; assert 'tensorflow' not in sys.modules"], check=True)


def test_tfds(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path))
    import tensorflow_datasets as tfds

    class ToyTickets(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self):
            features = {
                "sentence": tfds.features.Text(),
                "label": tfds.features.ClassLabel(names=["bill", "bug"]),
            }
            return tfds.core.DatasetInfo(
                builder=self, features=tfds.features.FeaturesDict(features), disable_shuffling=True
            )

        def _split_generators(self, dl_manager):
            splits = {"train": LABELS, "validation": LABELS[:1], "test": [-1]}
            return {split: self._generate_examples(labels) for split, labels in splits.items()}

        def _generate_examples(self, labels):
            return enumerate({"sentence": a, "label": b} for a, b in zip(TEXTS, labels, strict=False))

    dataset = read_dataset("tfds:toy_tickets", None, Columns())
    assert (dataset.train, dataset.dev, dataset.test) == (EXPECTED, EXPECTED.take([0]), None)
    assert read_examples("tfds:toy_tickets@train", Columns()) == EXPECTED
    assert capsys.readouterr().out == ""
    with pytest.raises(InputError, match="no data set 'toy_absent'"):
        read_dataset("tfds:toy_absent", None, Columns())


def table_file(tmp_path, header, row, title=""):
    path = tmp_path / "table.csv"
    path.write_text(title + "\n".join([header, *(row.format(n, "ab"[n % 2]) for n in range(12))]), encoding="utf-8")
    return str(path)


def test_the_columns_of_training_hold_for_later_files(tmp_path):
    path = table_file(tmp_path, "title,Anliegen,team", "A short title {0},All the details of case {0},{1}|c")
    config = {"columns": read_dataset(path, None, Columns(text=2, label_separator="|")).columns}
    assert config["columns"] == {"text": "Anliegen", "label": "team", "label_separator": "|"}
    examples = read_examples(path, Columns().after(config))
    assert (examples.texts[0], examples.labels[0]) == ("All the details of case 0", ("a", "c"))
    assert next(stream_texts(path, Columns(text="title").after(config), False)) == ("A short title 0",)
    alone = table_file(tmp_path, "anliegen", "Case {0}")
    assert list(stream_texts(alone, Columns().after(config), False)) == [(f"Case {n}",) for n in range(12)]


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("Address 1,Address 2,Message,Category,Qty", "{0} High Street,The old mill {0},It broke on day {0},{1},{0}"),
        ("Comment 1,Comment 2,label", "It broke on day {0},,{0}"),
    ],
)
def test_twin_names_in_a_sheet_of_classes_are_not_taken_for_a_pair(tmp_path, header, row):
    with pytest.raises(InputError, match=r"cannot tell whether .* are a pair"):
        read_examples(table_file(tmp_path, header, row), Columns())


@pytest.mark.parametrize(
    ("title", "header", "row"),
    [
        ("Tickets by category;Q3;\n", "id;text;label", "{0};It broke on day {0};{1}"),
        ("Category;Q3;\n", "id;message;intent", "{0};It broke on day {0};{1}"),
        ("Exported by;Anna\n", "text;label", "It broke on day {0};{1}"),
        ("Exported by;Anna\n", "message;intent", "It broke on day {0};{1}"),
    ],
)
def test_a_title_of_two_cells_is_not_the_header(tmp_path, title, header, row):
    examples = read_examples(table_file(tmp_path, header, row, title), Columns())
    assert (len(examples), examples.texts[0], examples.labels[0]) == (12, "It broke on day 0", ("a",))


@pytest.mark.parametrize(
    "header", ["v1,v2", "Column1,Column2", "0,1", "V1,V2", "_c0,_c1", "col_1,col_2", "sep=,\nx1,x2"]
)
def test_numbered_columns_are_a_header_and_no_pair(write, header):
    source = write(f"{header}\n" + lines("{label},{text}"))
    assert read_examples(source, Columns()) == read_examples(source, Columns(text=2, label=1)) == EXPECTED


@pytest.mark.parametrize("top", ["sep=;\ntext", '"sep=,"\ntext', "0", "Column1"])
def test_what_programs_write_above_one_column_is_no_text(write, top):
    assert list(stream_texts(write(f"{top}\n" + lines("{text}")), Columns(), False)) == [(text,) for text in TEXTS]


@pytest.mark.parametrize(
    ("name", "first", "header", "expected"),
    [
        ("a.txt", "Anliegen", True, []),
        ("a.csv", "What went wrong this time", True, []),
        ("a.csv", "text", False, ["text"]),
    ],
)
def test_the_user_can_say_whether_there_is_a_header(write, name, first, header, expected):
    source = write(f"{first}\n" + lines("{text}"), name)
    found = [text for (text,) in stream_texts(source, Columns(), False, dialect=Dialect(header=header))]
    assert found == expected + TEXTS


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("orient", ["columns", "records", "index", "split", "table", "values"])
def test_pandas_json_is_read_or_refused_and_never_one_text(write, orient, indent):
    source = write(pd.DataFrame({"text": TEXTS, "label": LABELS}).to_json(orient=orient, indent=indent), "a.json")
    if orient in ("columns", "records", "table"):
        assert read_examples(source, Columns()) == EXPECTED
    else:
        with pytest.raises(InputError, match="write"):
            list(stream_texts(source, Columns(), False))


@pytest.mark.parametrize(
    ("name", "start", "message"),
    [
        ("a.xls", b"\xd0\xcf\x11\xe0", r"\.xls files are not read"),
        ("a.ods", b"PK\x03\x04", r"\.ods files are not read"),
        ("a.csv", b"PK\x03\x04", "workbook"),
        ("a.parquet", b"PAR1", "not a readable Parquet file"),
    ],
)
def test_a_format_that_is_not_read_is_named(tmp_path, name, start, message):
    (tmp_path / name).write_bytes(start + bytes(range(256)))
    with pytest.raises(InputError, match=message):
        read_examples(str(tmp_path / name), Columns())


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, dict, "parquet"])
def test_parquet_and_data_frames_read_as_a_file_does(tmp_path, make):
    columns = {"Anliegen": [*TEXTS, None], "team": [*LABELS, "bug"], "day": [datetime.date(2024, 1, 2)] * 5}
    source = str(tmp_path / "a.parquet") if make == "parquet" else make(columns)
    pl.DataFrame(columns).write_parquet(tmp_path / "a.parquet")
    dataset = read_dataset(source, source, Columns())
    assert dataset.train == dataset.test == EXPECTED
    assert "1 row set aside for having no text, the first at line 5" in dataset.notes[0]
    assert list(stream_texts(source, Columns(), False)) == [(text,) for text in [*TEXTS, ""]]


@pytest.mark.parametrize("choice", ["subject,body", "Subject, Body", ("subject", "body"), "2,3", [2, "body"]])
def test_text_columns_are_joined_and_remembered(write, caplog, choice):
    dataset = read_dataset(
        write("id,subject,body,team\n" + lines("{n},Case {n},{text},{label}")), None, Columns(choice)
    )
    assert dataset.train == Examples([f"Case {n}\n{text}" for n, text in enumerate(TEXTS)], EXPECTED.labels)
    later = Columns().after({"columns": dataset.columns})
    assert list(stream_texts(write("body,subject\nb,a\nd,\n,\n"), later, False)) == [("a\nb",), ("d",), ("",)]
    assert list(stream_texts(write("body\nb\n"), later, False)) == [("b",)]
    assert "lacks some of the columns" in caplog.text


def test_a_column_whose_name_has_a_comma_is_one_column(write):
    source = write('"what, exactly",what,exactly\na,b,c\n')
    assert list(stream_texts(source, Columns("what, exactly"), False)) == [("a",)]


def test_training_takes_a_data_frame_with_its_own_labels_or_beside_them():
    frame = pd.DataFrame({"body": TEXTS, "team": LABELS})
    dataset = Source(frame, test_data=frame[:1]).read()
    assert (dataset.train, dataset.test) == (EXPECTED, EXPECTED.take([0]))
    assert Source(frame[["body"]], LABELS).read().train == EXPECTED


def test_the_encoding_reaches_a_taxonomy_that_was_compiled_without_it(tmp_path):
    (tmp_path / "a.csv").write_bytes("term,category\nЛампа,мебель\n".encode("cp1251"))
    assert "мебель" not in load_knowledge_base(str(tmp_path / "a.csv"), dialect=Dialect("cp1252")).concept_names
    assert "мебель" in load_knowledge_base(str(tmp_path / "a.csv"), dialect=Dialect("cp1251")).concept_names
