"""Trains with two workers, kills one, and starts both again. Prints what each process did, as JSON.

Workers listen on every interface, so this runs in a network namespace of its own.
"""

import fcntl
import json
import os
import socket
import struct
import subprocess
import sys
from pathlib import Path

SET_INTERFACE_FLAGS, UP = 0x8914, 1
WORKERS = ["127.0.0.1:23450", "127.0.0.1:23451"]


def start(index, stderr):
    config = {"cluster": {"worker": WORKERS}, "task": {"type": "worker", "index": index}}
    folder = Path(f"worker-{index}")
    folder.mkdir(exist_ok=True)
    command = [sys.executable, "-m", "tcv_keras.train", "--out=run", *sys.argv[1:]]
    environment = os.environ | {"TF_CONFIG": json.dumps(config)}
    return subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE, stderr=stderr, text=True)


def finish(process):
    try:
        out, log = process.communicate(timeout=240)
    finally:
        process.kill()
    return {"code": process.returncode, "out": out, "log": log}


assert [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))] == []
with socket.socket() as control:
    fcntl.ioctl(control, SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", UP))

chief, other = start(0, subprocess.PIPE), start(1, subprocess.DEVNULL)
for line in chief.stderr:
    if line.startswith("Epoch 2 of"):
        break
other.kill()
results = {"bereft": finish(chief)}
chief, other = start(0, subprocess.PIPE), start(1, subprocess.PIPE)
print(json.dumps(results | {"chief": finish(chief), "other": finish(other)}))
