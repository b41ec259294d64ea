"""Write a feedback file for each student, from the runs that were graded."""

import hashlib
import itertools
import re
from collections.abc import Collection, Sequence
from pathlib import Path

import cli
import narration
from grade_rows import GradeRow, format_number
from trial_protocol import TrialResult

from nfl_model import NFLStrategy

MAX_STEM_LENGTH = 50  # Four bytes a character still fit in a file name.


def format_feedback(row: GradeRow, model: NFLStrategy, results: Sequence[TrialResult]) -> str:
    """Return one model's section: the row's figures, then each run's traceback or mistakes."""
    figures = [
        ["status", row.status],
        ["win rate", format_number(row.win_rate, 6)],
        ["best possible", format_number(row.best_win_rate, 6)],
        ["best fixed play", format_number(row.best_fixed_win_rate, 6)],
        ["regret", format_number(row.regret, 6)],
        ["score", format_number(row.score, 3)],
        ["training seconds", format_number(row.seconds, 3)],
        ["policy microseconds", format_number(row.policy_microseconds, 2)],
    ]
    paragraphs = [
        cli.escape_text(f"{row.submission}, model {row.model}", "utf-8"),
        cli.format_table([figure for figure in figures if figure[1]]),
    ]
    for number, result in enumerate(results, 1):
        if len(results) > 1:
            outcome = result.fault or f"win rate {result.win_rate:.6f}"
            paragraphs.append(cli.escape_text(f"Run {number}: {outcome}", "utf-8"))
        if result.traceback:
            lines = [cli.escape_text(line, "utf-8") for line in result.traceback.splitlines()]
            paragraphs.append("\n".join(["Traceback (most recent call last):", *lines]))
        if result.review and result.simulation_reason:
            paragraphs.append(narration.describe_inconsistency(result.simulation_reason))
        if result.review:
            paragraphs.append(narration.format_mistakes(model, result.review))
    return "\n\n".join(paragraphs) + "\n"


def get_file_stem(name: str, all_names: Collection[str]) -> str:
    """Return a safe file name, which is distinct even where letter case is ignored."""
    stem = re.sub(r"[^\w .-]|^[.-]", "_", name)[:MAX_STEM_LENGTH]
    if stem != name or sum(other.casefold() == name.casefold() for other in all_names) > 1:
        stem += "-" + hashlib.sha256(ascii(name).encode()).hexdigest()[:8]
    return stem


def write_feedback(directory: Path, stem: str, sections: Sequence[str]) -> None:
    """Write STEM.txt. An earlier one, which the teacher may have edited, is renamed."""
    path = directory / f"{stem}.txt"
    if path.exists():
        backups = (directory / f"{stem}.txt.{number}" for number in itertools.count(1))
        path.rename(next(backup for backup in backups if not backup.exists()))
    with cli.name_file_in_errors(path):
        path.write_text("\n\n".join(sections), encoding="utf-8")
