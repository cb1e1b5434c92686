"""Runs `tcv` command lines one after another in one process, since importing TensorFlow takes most of their time."""

import json
import os
import runpy
import shlex
import subprocess
import sys
import tempfile
import traceback


def run_commands(folder, lines, **options):
    """Each line's exit `status`, `stdout` and `stderr`, by name. A line is `tcv NAME ...` or `python -m MODULE ...`."""
    command = [sys.executable, __file__, json.dumps(lines)]
    done = subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8", timeout=1200, **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def output(result):
    assert result["status"] == 0, result["stderr"]
    return result["stdout"]


def json_lines(result):
    return [json.loads(line) for line in output(result).splitlines()]


def _status(line):
    words = shlex.split(line)
    module, sys.argv = ("tcv_keras", words) if words[0] == "tcv" else (words[2], words[2:])
    try:
        runpy.run_module(module, run_name="__main__")
    except SystemExit as stop:
        if not isinstance(stop.code, str):
            return stop.code or 0
        print(stop.code, file=sys.stderr)
        return 1
    except Exception:
        traceback.print_exc()
        return 1
    return 0


def _run(line):
    """The command writes to the real streams, whose descriptors lead to files."""
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        os.dup2(stdout.fileno(), 1)
        os.dup2(stderr.fileno(), 2)
        result = {"status": _status(line)}
        for name, file in (("stdout", stdout), ("stderr", stderr)):
            getattr(sys, name).flush()
            file.seek(0)
            result[name] = file.read().decode()
    return result


if __name__ == "__main__":
    with os.fdopen(os.dup(1), "w") as results:
        json.dump({name: _run(line) for name, line in json.loads(sys.argv[1]).items()}, results)
