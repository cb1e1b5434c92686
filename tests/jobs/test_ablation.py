"""The command that compares knowledge bases and settings."""

import json

import pytest
from bare_training import plan_for
from conftest import PRODUCTS, TICKETS, assert_refused, call_command, run_command

from tcv_keras.errors import InputError
from tcv_keras.jobs.ablate import ablate, compare
from tcv_keras.jobs.source import Source
from tcv_keras.knowledge.sources import compiled_folder


def test_the_t_test_is_paired():
    none, real, control = peers = [
        {"value": value, "test": scores}
        for value, scores in (("none", [1, 5, 9]), ("list", [2, 7, 12]), ("shuffled:list", [1, 6, 11]))
    ]
    found = compare(real, peers)
    # Gains of 1, 2 and 3 give t = 2 sqrt(3). With two degrees of freedom, p = 1 - t / sqrt(2 + t^2).
    assert found["none"] == pytest.approx({"gain": 2, "p": 1 - (12 / 14) ** 0.5})
    assert found["shuffled:list"] == {"gain": 1, "p": None}
    assert (list(compare(none, peers)), list(compare(control, peers))) == ([], ["none"])


def test_the_real_list_beats_the_shuffled_one_and_a_repeat_trains_nothing(tmp_path):
    flags = [f"--data={TICKETS}", f"--kb={PRODUCTS}", "--sizes=100", "--seeds=1", "--vectors=none", f"--out={tmp_path}"]
    flags += ["--epochs=6", "--learning_rate=0.01", "--filters=16", "--context_units=8", "--nongrams"]
    table = call_command("ablate", *flags)
    none, real, control = json.loads((tmp_path / "results.json").read_text())["rows"]
    assert [row["value"] for row in (none, real, control)] == ["none", str(PRODUCTS), f"shuffled:{PRODUCTS}"]
    assert (real["texts"], len(real["test"])) == (100, 1)
    assert real["against"][control["value"]]["gain"] > 0.05
    assert len(table.splitlines()) == 5
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")

    written = {file: file.stat().st_mtime_ns for file in (tmp_path / "trials").iterdir()}
    assert run_command("ablate", *flags).stdout == table
    assert {file: file.stat().st_mtime_ns for file in (tmp_path / "trials").iterdir()} == written


def test_each_seed_and_a_changed_vector_file_is_trained_on_anew(tmp_path):
    vectors, source = tmp_path / "vectors.txt", Source(TICKETS)
    settings = {"kb": "none", "vectors": vectors, "epochs": 1, "filters": 2, "ngrams": False}
    for seeds, content in ((1, "my 1 0\nphone 0 1\n"), (2, "my 1 1\nphone 0 1\n")):
        vectors.write_text(content)
        ablate(source, source.read(), "vectors", {(0, "only"): plan_for(seeds=seeds, **settings)}, tmp_path)
    assert len(list((tmp_path / "trials").iterdir())) == 3
    assert len(json.loads((tmp_path / "results.json").read_text())["rows"][0]["test"]) == 2


@pytest.mark.parametrize(
    ("flags", "wanted"),
    [
        (["--sweep=window", "--values=2,3", "--window=4"], "--window is the setting that is swept"),
        (["--sizes=ten"], "--sizes takes"),
        (["--sweep=recipe", "--values=paper,default"], "keeps one recipe"),
    ],
)
def test_a_sweep_that_cannot_be_run_is_refused(flags, wanted):
    assert_refused(run_command("ablate", f"--data={TICKETS}", *flags, check=False), wanted)


def test_a_compiled_folder_cannot_be_swept_over_its_number_of_concepts(tmp_path):
    folder = str(compiled_folder(str(PRODUCTS), typical_concepts=3))
    plans = {(0, str(count)): plan_for(kb=folder, typical_concepts=count) for count in (3, 15)}
    with pytest.raises(InputError, match="applies when compiling"):
        ablate(Source(TICKETS), Source(TICKETS).read(), "typical_concepts", plans, tmp_path)
