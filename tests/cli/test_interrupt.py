import pytest
from conftest import run_command


@pytest.mark.parametrize(
    ("command", "module"),
    [(["predict"], "absl"), (["__main__", "train"], "absl"), (["conceptualize", "--kb=none", "a"], "tensorflow")],
)
def test_ctrl_c_during_imports_prints_no_traceback(tmp_path, command, module):
    (tmp_path / f"{module}.py").write_text("import signal\nsignal.raise_signal(signal.SIGINT)\n")
    done = run_command(*command, check=False, cwd=tmp_path)
    assert done.returncode == 130
    (line,) = done.stderr.splitlines()
    assert line.startswith("Interrupted.")
