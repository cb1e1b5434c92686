import os
import time

from conftest import assert_refused, run_command

from tcv_keras.files.cache import cache_dir, trim


def fill(path, days_ago=0):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(bytes(100_000))
    os.utime(path, (time.time() - days_ago * 86400,) * 2)


def test_trimming_removes_the_least_recently_used_and_spares_what_is_in_use(tmp_path):
    for name, days_ago in {"a": 2, "b/old": 9, "b/new": 1, "c": 3, "now": 0}.items():
        fill(tmp_path / name, days_ago)
    trim(tmp_path, 400_000)
    assert {path.name for path in tmp_path.iterdir()} == {"a", "b", "now"}
    trim(tmp_path, 0)
    assert {path.name for path in tmp_path.iterdir()} == {"now"}


def test_the_command_shows_the_cache_and_clears_only_what_is_its_own(tmp_path, monkeypatch):
    monkeypatch.setenv("TCV_CACHE", str(tmp_path))
    files = [cache_dir("states") / "a", cache_dir("downloads") / "b", tmp_path / "thesis" / "c"]
    for file in files:
        fill(file)
    assert run_command("cache").stdout.count(" 0.1 MB") == 2
    assert_refused(run_command("cache", "clear", "thesis", check=False), "states")
    assert run_command("cache", "clear").stdout.count(" 0.1 MB") == 1
    assert [file.exists() for file in files] == [False, True, True]
