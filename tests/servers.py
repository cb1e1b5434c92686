"""Starts `tcv serve` on loopback, and asks it."""

import contextlib
import http.client
import json
import signal
import subprocess
from urllib.parse import urlsplit

from conftest import command_line, user_environment

SECRET = "Ottilie Quux"  # No server may print this part of a text.


@contextlib.contextmanager
def serving(path, *flags):
    command = command_line("serve", f"--run={path}", "--port=0", *flags)
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "env": user_environment()}
    with subprocess.Popen(command, **options) as process:
        try:
            url = process.stdout.readline().rpartition(" ")[2].strip()
            assert url.startswith("http://127.0.0.1:"), process.stderr.read()
            yield urlsplit(url)
        finally:
            process.send_signal(signal.SIGTERM)
        assert SECRET not in "".join(process.communicate(timeout=60))
        assert process.returncode == 0


def connection(url):
    return contextlib.closing(http.client.HTTPConnection(url.hostname, url.port, timeout=60))


def ask(url, body=None, ending=":predict"):
    with connection(url) as open_one:
        content = body if body is None or isinstance(body, bytes) else json.dumps(body)
        open_one.request("GET" if body is None else "POST", url.path + ending, content)
        response = open_one.getresponse()
        return response.status, json.load(response)
