"""The search for public data. Every address here is a server on loopback."""

import dataclasses
import hashlib
import http.server
import io
import subprocess
import sys
import tarfile
import threading
import types
import zipfile

import pytest

from tcv_keras.errors import InputError
from tcv_keras.files import catalogue, downloads
from tcv_keras.files.catalogue import Download, Resource


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return buffer.getvalue()


def put(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def contents(found):
    return {role: path.read_text() for role, path in found.items()}


def copy(origin):
    return {"pets/cats.txt": f"cats from {origin}", "pets/dogs.txt": f"dogs from {origin}"}


ARCHIVE = zipped(copy("the server"))


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        behaviour = self.server.behaviour
        if behaviour == "flaky":
            behaviour = "good" if self.server.requests > downloads.RETRIES else "cut"
        if behaviour == "missing":
            self.send_error(404)
        elif behaviour == "silent":
            self.server.finished.wait()
        else:
            self.send_response(200)
            self.send_header("Content-Length", str(len(ARCHIVE)))
            self.end_headers()
            self.wfile.write({"good": ARCHIVE, "altered": ARCHIVE[::-1], "cut": ARCHIVE[:40]}[behaviour])

    def log_message(self, *args):
        pass


@pytest.fixture
def server():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        running.behaviour, running.requests, running.finished = "good", 0, threading.Event()
        threading.Thread(target=running.serve_forever, args=(0.01,)).start()
        yield running
        running.finished.set()
        running.shutdown()


@pytest.fixture
def pets(server, tmp_path, monkeypatch):
    monkeypatch.setenv("TCV_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("NLTK_DATA", str(tmp_path / "nltk"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("pooch.core.time", types.SimpleNamespace(sleep=lambda seconds: None))
    url = f"http://127.0.0.1:{server.server_port}/pets.zip"
    return Resource(
        folder="pets",
        files={"cats": ("cats.txt",), "dogs": ("dogs.txt", "hounds.txt")},
        downloads=(Download(url, hashlib.sha256(ARCHIVE).hexdigest()),),
        archives=("pets.zip", "pets.tar.gz"),
        nltk_package="corpora/pets",
        system_folders=(tmp_path / "system",),
    )


def test_each_place_wins_over_the_later_ones(pets, tmp_path):
    (tmp_path / "data").mkdir()
    for origin in ("the server", "system", "nltk/corpora", "data"):
        if origin != "the server":
            put(tmp_path / origin, copy(origin))
        found = downloads.find(pets, tmp_path / "data")
        assert contents(found) == {"cats": f"cats from {origin}", "dogs": f"dogs from {origin}"}


def test_a_download_happens_once_and_again_if_the_cached_copy_is_damaged(pets, server, tmp_path):
    assert downloads.find(pets, None) == downloads.find(pets, None)
    assert server.requests == 1
    put(tmp_path / "cache/downloads/pets", {"pets.zip": "damaged"})
    assert contents(downloads.find(pets, None))["cats"] == "cats from the server"
    assert server.requests == 2


def test_a_download_is_tried_again(pets, server):
    server.behaviour = "flaky"
    assert contents(downloads.find(pets, None))["cats"] == "cats from the server"


def test_a_download_that_is_itself_the_file_is_not_unpacked(pets):
    whole = dataclasses.replace(pets, files={"all": ("pets.zip",)}, archives=())
    assert downloads.find(whole, None)["all"].read_bytes() == ARCHIVE


@pytest.mark.parametrize(
    ("behaviour", "reason"),
    [
        ("altered", "wrong checksum"),
        ("missing", "HTTP 404"),
        ("cut", "the connection failed"),
        ("silent", "the connection failed"),
    ],
)
def test_a_failed_download_says_what_to_do_and_leaves_nothing(pets, server, tmp_path, monkeypatch, behaviour, reason):
    server.behaviour = behaviour
    if behaviour == "silent":
        monkeypatch.setattr(downloads, "TIMEOUT_SECONDS", 0.1)
    with pytest.raises(downloads.DownloadError) as raised:
        downloads.find(pets, None)
    assert str(raised.value) == (
        f"Cannot find or download pets.zip ({reason}): "
        f"save {pets.downloads[0].url} in DIR/pets/ and pass --data_dir=DIR"
    )
    assert list((tmp_path / "cache/downloads/pets").iterdir()) == []


def test_following_the_advice_works_and_writes_nothing_in_the_data_dir(pets, server, tmp_path):
    server.behaviour = "missing"
    (tmp_path / "data").mkdir()
    with pytest.raises(InputError, match=f"in {tmp_path}/data/pets/$"):
        downloads.find(pets, tmp_path / "data")
    put(tmp_path / "data/pets", {"pets.zip": ARCHIVE})
    assert contents(downloads.find(pets, tmp_path / "data"))["dogs"] == "dogs from the server"
    assert [path.name for path in (tmp_path / "data/pets").iterdir()] == ["pets.zip"]


def test_files_are_found_deep_in_a_tar_and_under_their_other_names(pets, tmp_path):
    put(tmp_path / "source", {"dict/cats.txt": "meow", "dict/hounds.txt": "woof"})
    (tmp_path / "pets").mkdir()
    with tarfile.open(tmp_path / "pets/pets.tar.gz", "w:gz") as archive:
        archive.add(tmp_path / "source", "Pets-3.0")
    assert contents(downloads.find(pets, tmp_path)) == {"cats": "meow", "dogs": "woof"}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "is not a folder"),
        ({"pets/cats.txt": "meow"}, "lacks dogs.txt: add it there from http://127.0.0.1"),
        ({"pets/pets.zip": ARCHIVE[:40]}, "pets.zip is damaged"),
        ({"pets/pets.tar.gz": "<html>"}, "pets.tar.gz is damaged"),
    ],
)
def test_a_faulty_data_dir_is_an_error_and_not_a_download(pets, server, tmp_path, files, message):
    put(tmp_path / "data", files)
    with pytest.raises(InputError, match=message):
        downloads.find(pets, tmp_path / "data")
    assert server.requests == 0


@pytest.mark.usefixtures("pets")
def test_nltk_packages_are_found_zipped_and_beside_the_interpreter(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "prefix", str(tmp_path / "venv"))
    put(tmp_path / "venv/lib/nltk_data", {"corpora/pets.zip": zipped(copy("a zip"))})
    assert downloads.find_in_nltk("corpora/pets/cats.txt").read_text() == "cats from a zip"
    assert downloads.find_in_nltk("corpora/pets/fish.txt") is None
    assert downloads.find_in_nltk("corpora/fish") is None


def test_wordnet_and_the_hearst_counts_share_the_kb_folder(tmp_path):
    put(tmp_path / "kb/WordNet-3.0/dict", dict.fromkeys(catalogue.WORDNET.files, ""))
    put(tmp_path / "kb", {"hearst_counts.txt.gz": ""})
    assert downloads.find_wordnet(tmp_path) == tmp_path / "kb/WordNet-3.0/dict"
    assert downloads.find_hearst(tmp_path) == tmp_path / "kb/hearst_counts.txt.gz"


def test_finding_data_and_listing_tasks_need_no_tensorflow():
    code = "import sys, tcv_keras.data.tasks; sys.exit('tensorflow' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
