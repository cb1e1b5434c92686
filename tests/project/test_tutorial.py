"""Runs the tutorial's own commands, and compares what they print with what it quotes."""

import csv
import json
import re
import shutil

import pytest
from conftest import ROOT, run_in_shell, tutorial_blocks

FRACTION = re.compile(r"-?\d+\.\d+(?:e-\d+)?")


@pytest.fixture(scope="module")
def printed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reader")
    for name in ("examples", "export"):
        shutil.copytree(ROOT / name, folder / name)
    return [run_in_shell(command, folder) for command in tutorial_blocks("sh")]


def steady(output):
    """Without what depends on the processor, which is the fractions."""
    return FRACTION.sub("#", output.replace("\ufeff", ""))


def test_the_commands_print_what_the_page_quotes(printed):
    assert list(map(steady, printed)) == list(map(steady, tutorial_blocks("text")))


def test_the_numbers_bear_the_page_out(printed):
    trained, routed, exported, edge = printed
    accuracy, baseline = map(float, re.findall(r"accuracy ([\d.]+)", trained))
    assert accuracy >= max(baseline + 0.1, 0.9)
    rows = list(csv.DictReader(routed.splitlines()))
    assert [row["label"] for row in rows] == ["phones", "printing", "billing", "", ""]
    vellix = float(rows[1]["probability"])
    assert json.loads(exported)["agreement"] == 1
    assert max(json.loads(edge)["probabilities"]) == pytest.approx(vellix, abs=1e-5)
