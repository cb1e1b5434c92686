"""Runs the tutorial's own commands, and compares what they print with what it quotes."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import ROOT, user_environment

TUTORIAL = ROOT / "docs" / "tutorial.md"
PAGE = TUTORIAL.read_text(encoding="utf-8")
COMMANDS, QUOTED = (re.findall(rf"^```{kind}\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE) for kind in ("sh", "text"))
FRACTION = re.compile(r"-?\d+\.\d+(?:e-\d+)?")


@pytest.fixture(scope="module")
def printed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tutorial")
    for name in ("examples", "export"):
        shutil.copytree(ROOT / name, folder / name)
    environment = user_environment() | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    options = {"cwd": folder, "env": environment, "capture_output": True, "encoding": "utf-8", "timeout": 900}
    outputs = []
    for command in COMMANDS:
        done = subprocess.run(["sh", "-ec", command], check=False, **options)
        assert done.returncode == 0, f"{command}{done.stderr}"
        outputs.append(done.stdout)
    return outputs


def steady(output):
    """Without what depends on the processor: fractions, and the label of the text with nothing known."""
    return FRACTION.sub("#", re.sub(r'(?<="zzqx vvkj", "label": )"\w+"', "#", output))


def test_the_commands_print_what_the_page_quotes(printed):
    assert list(map(steady, printed)) == list(map(steady, QUOTED))


def test_the_numbers_bear_the_page_out(printed):
    trained, predicted, _, exported, edge = printed
    accuracy, baseline = map(float, re.findall(r"accuracy ([\d.]+)", trained))
    assert accuracy >= max(baseline, 0.85)
    zephra, vellix, unknown = (json.loads(line)["probability"] for line in predicted.splitlines())
    assert min(zephra, vellix) > 0.8
    assert unknown == pytest.approx(0.2, abs=0.01)
    assert json.loads(exported)["agreement"] > 0.95
    assert max(json.loads(edge)["probabilities"]) == pytest.approx(vellix, abs=0.02)
