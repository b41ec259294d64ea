"""What the commands share. This is the only tool that imports the driver."""

import argparse
import contextlib
import importlib.util
import math
import os
import statistics
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from test_qfl import (
    MODEL_HELP,
    Z_95,
    UserError,
    compute_wilson_interval,
    escape_text,
    format_clock,
    format_table,
    parse_count,
    parse_nonnegative,
    parse_seconds,
    run_command,
    show_progress,
)

__all__ = [
    "MODEL_HELP",
    "UserError",
    "compute_wilson_interval",
    "escape_text",
    "format_clock",
    "format_table",
    "parse_count",
    "parse_nonnegative",
    "parse_seconds",
    "run_command",
    "show_progress",
]

PROJECT_DIRECTORY = Path(__file__).resolve().parent.parent
TOOLS_DIRECTORY = PROJECT_DIRECTORY / "tools"
QFL_PATH = PROJECT_DIRECTORY / "qfl.py"
KIT_FILE_NAMES = "test_qfl.py", "nfl_model.py"
PICTURE_SUFFIXES = ".png", ".svg", ".pdf"
# Student's t for a 95% interval, by degrees of freedom from 1.
T_95 = 12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262


def add_python_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--python", default="pypy3", help="the interpreter for learners (default: pypy3)"
    )


def add_jobs_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--jobs", metavar="N", type=parse_count, default=1, help="concurrent runs (default: 1)"
    )


def add_budget_options(parser: argparse.ArgumentParser) -> None:
    add_exclusive = parser.add_mutually_exclusive_group(required=True).add_argument
    add_exclusive("--seconds", metavar="S", type=parse_seconds, help="the time limit for q_learn")
    add_exclusive(
        "--steps", metavar="N", type=parse_nonnegative, help="a step budget for train(), instead"
    )
    parser.add_argument(
        "--seed", metavar="S", type=parse_nonnegative, help="with --steps, makes the runs repeat"
    )


def check_output_path(option: str, path: Path) -> None:
    """Fail before any training if `path` cannot be written as a file."""
    if not path.parent.is_dir():
        raise UserError(f"{option} {path}: {path.parent} is not a directory")
    if path.is_dir() or not os.access(path.parent, os.W_OK):
        raise UserError(f"{option} {path}: cannot write a file there")


def check_picture_path(path: Path) -> None:
    if path.suffix.lower() not in PICTURE_SUFFIXES:
        raise UserError(f"--picture {path}: the suffix must be {' or '.join(PICTURE_SUFFIXES)}")
    check_output_path("--picture", path)
    if importlib.util.find_spec("matplotlib") is None:
        raise UserError("--picture needs matplotlib: pip install it, or use .venv/bin/python")
    os.environ.pop("MPLBACKEND", None)  # A notebook's backend may not be installed here.


def print_status(text: str) -> None:
    print(escape_text(text), file=sys.stderr, flush=True)


@contextlib.contextmanager
def name_file_in_errors(path: Path) -> Iterator[None]:
    """Add `path` to an `OSError` that has no file name, as a failed write does not."""
    try:
        yield
    except OSError as error:
        error.filename = error.filename or str(path)
        raise


def compute_mean_interval(values: Sequence[float]) -> tuple[float, float]:
    """Return Student's 95% interval for the mean of two or more values from 0 to 1."""
    degrees = len(values) - 1
    t = T_95[degrees - 1] if degrees <= len(T_95) else Z_95 + 2.7 / degrees
    mean, half_width = (
        statistics.mean(values),
        t * statistics.stdev(values) / math.sqrt(len(values)),
    )
    return max(0.0, mean - half_width), min(1.0, mean + half_width)
