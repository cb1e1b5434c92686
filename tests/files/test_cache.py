from conftest import assert_refused, run_command

from tcv_keras.files.cache import cache_dir


def fill(path):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(bytes(100_000))


def test_the_command_shows_the_cache_and_clears_only_what_is_its_own(tmp_path, monkeypatch):
    monkeypatch.setenv("TCV_CACHE", str(tmp_path))
    files = [cache_dir("vectors") / "a", cache_dir("downloads") / "b", tmp_path / "thesis" / "c"]
    for file in files:
        fill(file)
    assert run_command("cache").stdout.count(" 0.1 MB") == 2
    assert_refused(run_command("cache", "clear", "thesis", check=False), "vectors")
    assert run_command("cache", "clear").stdout.count(" 0.1 MB") == 1
    assert [file.exists() for file in files] == [False, True, True]
