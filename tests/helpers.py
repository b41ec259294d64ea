"""What the tests of the commands share."""

import csv
import sys
import time
from pathlib import Path

import cli
import grade
import pytest

EXAMPLE = str(cli.PROJECT_DIRECTORY / "docs" / "example.json")
PYTHON_OPTION = ["--python", sys.executable]
ALWAYS_PASS = "return lambda position: 1"
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs signals and /proc")


def make_source(*body_lines, header=""):
    """Return a learner's source. Without a `header`, its body starts at line 3."""
    imports = "import os, random, sys, threading, time\n"
    body = "".join(f"    {line}\n" for line in body_lines)
    return f"{imports}{header}def q_learn(model, limit):\n{body}"


def write_files(directory, contents):
    for name, content in contents.items():
        path = directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return directory


def run_tool(module, command, *arguments):
    return cli.run_command(module.build_parser(), command, list(map(str, arguments)))


def run_grade(*arguments):
    return run_tool(grade, grade.run_grading, *arguments, "--model", EXAMPLE, *PYTHON_OPTION)


def read_rows(path, key="submission", delimiter=","):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return {row[key]: row for row in csv.DictReader(file, delimiter=delimiter)}


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] != "Z"
    except OSError:
        return False


def wait_until(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, f"the condition was still false after {timeout} s"
        time.sleep(0.02)
