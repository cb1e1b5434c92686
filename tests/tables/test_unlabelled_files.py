"""Times, ids and addresses are no labels, though their values repeat."""

import csv

import pytest
from conftest import OFFLINE, TICKETS

from tcv_keras.data.user_files import Columns, read_dataset
from tcv_keras.errors import InputError
from tcv_keras.jobs.source import Source, prepare
from tcv_keras.plan.options import Options


def read(tmp_path, names, *values, columns=None, **options):
    with (tmp_path / "a.csv").open("w", newline="") as stream:
        rows = ([at, f"The kettle leaks {at} times", *(each[at % 2] for each in values)] for at in range(12))
        csv.writer(stream).writerows([["id", "text", *names], *rows])
    return read_dataset(str(tmp_path / "a.csv"), None, columns or Columns(), **options).train


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("date", ["Monday", "Tuesday"]),
        ("createdAt", ["46083", "46084"]),
        ("customer_id", ["c1", "c2"]),
        ("Order No", ["A7", "A8"]),
        ("sender", ["Ann", "Bo"]),
        *(
            ("wann", [template.format(2), template.format(3)])
            for template in (
                *("2026-03-0{}", "2026-03-0{}T09:00:00Z", "0{}.03.2026 09:14", "3/{}/26", "Mon, {} Mar 2026 09:14"),
                *("March {}, 2026", "0{}/Mar/26 9:14 AM", "9:1{}", "177240000{}", "2026030{}"),
                *("Ann <a{}@example.com>", "https://example.com/{}", "+44 20 7946 000{}", "192.0.2.{}"),
                *("123e4567-e89b-12d3-a456-42661417400{}", "{} High Street, Leeds"),
            )
        ),
    ],
)
def test_such_a_column_is_the_label_only_if_it_is_named(tmp_path, name, values):
    with pytest.raises(InputError, match=r"texts but no labels.*--label_column"):
        read(tmp_path, [name], values)
    assert read(tmp_path, [name], values, allow_unlabelled=True).labels is None
    assert read(tmp_path, [name, "team"], values, "ab").labels[0] == ("a",)
    assert read(tmp_path, [name], values, columns=Columns(label=name)).labels[0] == (values[0],)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("category_id", ["7", "8"]),
        ("target", ["a@example.com", "b@example.com"]),
        ("section", ["1.2.3", "1.2.4"]),
        ("channel", ["email", "phone"]),
        ("plan", ["24/7", "9 to 5"]),
        ("code", ["4100", "4200"]),
        ("age", ["18-24", "25-34"]),
        ("request type", ["change of address", "march order"]),
        ("ratio", ["16:9", "4:3"]),
        ("update", ["yes", "no"]),
    ],
)
def test_classes_that_resemble_them_are_still_found(tmp_path, name, values):
    assert read(tmp_path, [name], values).labels[0] == (values[0],)


def test_a_class_with_a_column_of_its_own_may_have_such_a_name(tmp_path):
    assert read(tmp_path, ["phone", "email", "audio"], "10", "10", "01").labels[0] == ("phone", "email")


def test_none_as_the_label_column_reads_the_texts_alone(tmp_path):
    none = Columns(label="none")
    assert prepare(Source(str(TICKETS), columns=none), Options.of(None, **OFFLINE))[0].train.kind == "unlabelled"
    with pytest.raises(InputError, match="Labels are needed here"):
        read(tmp_path, ["label"], "ab", columns=none)
