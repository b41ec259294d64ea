"""`.ci/find-python`, with fake interpreters."""

import shutil
import subprocess

import cli
import pytest
from helpers import write_files

NEW, OLD = "#!/bin/sh\nexit 0\n", "#!/bin/sh\nexit 1\n"  # Their answers to the version check.


@pytest.mark.parametrize(
    ("interpreters", "expected"),
    [
        ({"bin/python3": NEW}, "bin/python3"),
        ({"bin/python3": OLD, "bin/python3.15": NEW}, "bin/python3.15"),
        # A pyenv shim fails when .python-version names a version that is not installed.
        ({"bin/python3": OLD, "versions/3.15.1/bin/python3": NEW}, "versions/3.15.1/bin/python3"),
        ({"bin/python3": OLD}, None),
    ],
)
def test_any_new_enough_interpreter_is_found(tmp_path, interpreters, expected):
    for path in write_files(tmp_path, interpreters).rglob("python*"):
        path.chmod(0o755)
    command = [shutil.which("bash"), cli.PROJECT_DIRECTORY / ".ci" / "find-python"]
    environment = {"PATH": str(tmp_path / "bin"), "PYENV_ROOT": str(tmp_path)}
    process = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (process.returncode, process.stdout) == (
        (0, f"{tmp_path / expected}\n") if expected else (2, "")
    )
