"""Training on several workers, and on several devices of one machine."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from bare_training import LABELS, TEXTS, accuracy, outputs, plan_for
from conftest import OFFLINE, OFFLINE_FLAGS, TICKETS, run_command, user_environment
from finished_runs import assert_exported_and_reported
from numpy.testing import assert_allclose

import tcv_keras
from tcv_keras.jobs.source import Source
from tcv_keras.jobs.train import train_in_memory

# Without dropout, sharing a batch out changes nothing but rounding.
SETTINGS = {"epochs": 8, "filters": 16, "context_units": 8, "dropout": 0, "input_dropout": 0, "word_dropout": 0}
FLAGS = [f"--data={TICKETS}", *OFFLINE_FLAGS, *(f"--{name}={value}" for name, value in SETTINGS.items())]

# Two logical CPUs stand in for two GPUs.
MIRRORED = """
from tcv_keras.process.memory import collect_garbage_rarely

collect_garbage_rarely()
import tensorflow as tf

(cpu,) = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
from tcv_keras import train
from tcv_keras.training import devices

mirrored = devices.Devices(tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]))
devices.join = lambda: mirrored
train.COMMAND.run(train.main)
"""


@pytest.fixture(scope="module")
def alone():
    source = Source(TICKETS)
    return train_in_memory(source, source.read(), plan_for(**OFFLINE | SETTINGS))


def test_two_workers_resume_after_a_kill_and_end_as_one_process_does(alone, tmp_path):
    namespaces = [["unshare", flags] for flags in ("-n", "-rn")] if shutil.which("unshare") else []
    allowed = [each for each in namespaces if not subprocess.run([*each, "true"], capture_output=True).returncode]
    if not allowed:
        pytest.skip("This system gives no network namespace, and workers listen on every interface.")
    command = [*allowed[0], sys.executable, Path(__file__).with_name("two_workers.py"), *FLAGS]
    done = subprocess.run(command, cwd=tmp_path, env=user_environment(), capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    bereft, chief, other = json.loads(done.stdout).values()

    assert bereft["code"] == 1
    assert bereft["log"].splitlines()[-1].startswith("Error: A worker has stopped")
    assert (chief["code"], other["code"]) == (0, 0), chief["log"] + other["log"]
    assert all(re.search(r"Resuming after epoch [2-7]\.", each["log"]) for each in (chief, other))
    (first,), (second,) = (re.findall(r"Checksum of the weights: (\w+)", each["log"]) for each in (chief, other))
    assert first == second
    assert (list((tmp_path / "worker-1").iterdir()), other["out"]) == ([], "")
    together = tcv_keras.load(tmp_path / "worker-0" / "run").keras_model
    assert_allclose(outputs(together, TEXTS), outputs(alone, TEXTS), atol=0.02)
    assert accuracy(together, TEXTS, LABELS) == pytest.approx(accuracy(alone, TEXTS, LABELS), abs=0.01)


def test_two_devices_end_as_one_does_and_their_run_is_whole(alone, tmp_path):
    command = [sys.executable, "-c", MIRRORED, *FLAGS, "--out=run"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    together = tcv_keras.load(tmp_path / "run")
    assert_allclose(outputs(together.keras_model, TEXTS), outputs(alone, TEXTS), atol=0.02)
    assert_exported_and_reported(together, [*TEXTS[:10], ""])


def test_a_bad_tf_config_is_explained(tmp_path):
    environment = user_environment() | {"TF_CONFIG": "{worker: 0}"}
    done = run_command("train", *FLAGS, cwd=tmp_path, env=environment, check=False)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert done.stderr.startswith("Error: TF_CONFIG must be like")
