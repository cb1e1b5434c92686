"""Runs the tutorial's own commands, and compares what they print with what it quotes."""

import json
import re
import shutil

import pytest
from conftest import run_in_shell, tutorial_blocks

FRACTION = re.compile(r"-?\d+\.\d+(?:e-\d+)?")


@pytest.fixture(scope="module")
def printed(tutorial_folder, tmp_path_factory):
    folder = shutil.copytree(tutorial_folder, tmp_path_factory.mktemp("reader") / "tutorial")
    trained = (folder / "printed.txt").read_text(encoding="utf-8")
    return [trained, *(run_in_shell(command, folder) for command in tutorial_blocks("sh")[1:])]


def steady(output):
    """Without what depends on the processor: fractions, and the label of the text with nothing known."""
    return FRACTION.sub("#", re.sub(r'(?<="zzqx vvkj", "label": )"\w+"', "#", output))


def test_the_commands_print_what_the_page_quotes(printed):
    assert list(map(steady, printed)) == list(map(steady, tutorial_blocks("text")))


def test_the_numbers_bear_the_page_out(printed):
    trained, predicted, _, exported, edge = printed
    accuracy, baseline = map(float, re.findall(r"accuracy ([\d.]+)", trained))
    assert accuracy >= max(baseline, 0.85)
    zephra, vellix, unknown = (json.loads(line)["probability"] for line in predicted.splitlines())
    assert min(zephra, vellix) > 0.8
    assert unknown == pytest.approx(0.2, abs=0.01)
    assert json.loads(exported)["agreement"] > 0.95
    assert max(json.loads(edge)["probabilities"]) == pytest.approx(vellix, abs=0.02)
