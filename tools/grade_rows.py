"""Summarize a submission's trials as a row of grades, and rank the rows."""

from collections import Counter
from collections.abc import Sequence
from statistics import mean
from typing import NamedTuple

import cli
from trial_protocol import Solution, TrialResult

from nfl_model import LATENCY_LIMIT_MICROSECONDS

TIE_TOLERANCE = 1e-9  # A smaller difference between win rates is rounding error.


class GradeRow(NamedTuple):
    """One submission on one model. The fields are the CSV's columns."""

    submission: str
    model: str
    status: str
    win_rate: float | None = None
    win_rate_low: float | None = None
    win_rate_high: float | None = None
    regret: float | None = None
    worst_win_rate: float | None = None
    seconds: float | None = None
    policy_microseconds: float | None = None
    runs: int = 0
    best_win_rate: float | None = None
    best_fixed_win_rate: float | None = None
    score: float | None = None


def describe_status(results: Sequence[TrialResult], time_limit: float | None) -> str:
    """Return "ok", or every problem in the runs."""
    notes = [
        fault
        if count == len(results)
        else f"{fault} in {count} of {len(results)} runs, scored as 0"
        for fault, count in Counter(result.fault for result in results if result.fault).items()
    ]
    seconds = max(result.training_seconds or 0 for result in results)
    if time_limit is not None and seconds > time_limit:
        notes.append(f"late: {seconds:.3f} s, {seconds - time_limit:.2g} s over")
    if untimed_work := max((result.untimed_work for result in results), key=len):
        notes.append("work outside the limit: " + ", ".join(untimed_work))
    microseconds = max(result.mean_microseconds or 0 for result in results)
    slowest = max(results, key=lambda result: result.slowest_microseconds)
    if microseconds > LATENCY_LIMIT_MICROSECONDS:
        notes.append(f"slow policy: {microseconds:.1f} us, over {LATENCY_LIMIT_MICROSECONDS}")
    elif slowest.slowest_microseconds > LATENCY_LIMIT_MICROSECONDS:
        latency = f"{slowest.slowest_microseconds:.1f} us at {slowest.slowest_position}"
        notes.append(f"slow policy: {latency}, over {LATENCY_LIMIT_MICROSECONDS}")
    reasons = {result.simulation_reason for result in results if result.win_rate is not None} - {""}
    notes += [f"{reason}: scored by simulation" for reason in sorted(reasons)]
    return "; ".join(notes) or "ok"


def compute_score(win_rate: float, solution: Solution) -> float | None:
    """Return 0 at the best fixed play and 1 at optimal play, or None if those are equal."""
    span = solution.best_win_rate - solution.best_fixed_win_rate
    gain = win_rate - solution.best_fixed_win_rate
    if span < TIE_TOLERANCE:
        return None
    return 0.0 if abs(gain) < TIE_TOLERANCE else min(1.0, gain / span)


def summarize_results(
    name: str,
    model_name: str,
    results: Sequence[TrialResult],
    solution: Solution,
    time_limit: float | None,
) -> GradeRow:
    seconds = [r.training_seconds for r in results if r.training_seconds is not None]
    latencies = [r.mean_microseconds for r in results if r.mean_microseconds is not None]
    row = GradeRow(
        name,
        model_name,
        describe_status(results, time_limit),
        seconds=max(seconds, default=None),
        policy_microseconds=max(latencies, default=None),
        runs=sum(result.stage != "starting" for result in results),
        best_win_rate=solution.best_win_rate,
        best_fixed_win_rate=solution.best_fixed_win_rate,
    )
    if all(result.fault for result in results):
        return row
    rates = [result.win_rate or 0.0 for result in results]
    rate, low, high = mean(rates), None, None
    if len(rates) > 1:
        low, high = cli.compute_mean_interval(rates)
    elif results[0].simulated_game_count:
        low, high = cli.compute_wilson_interval(rate, results[0].simulated_game_count)
    return row._replace(
        win_rate=rate,
        win_rate_low=low,
        win_rate_high=high,
        regret=max(0.0, solution.best_win_rate - rate),
        worst_win_rate=min(rates),
        score=compute_score(rate, solution),
    )


def sort_by_rank(rows: Sequence[GradeRow]) -> list[GradeRow]:
    return sorted(
        rows, key=lambda row: (row.win_rate is None, -(row.win_rate or 0), row.submission)
    )


def format_number(value: float | None, digit_count: int) -> str:
    return "" if value is None else f"{value:.{digit_count}f}"


def format_ranking(rows: Sequence[GradeRow], model_name: str, solution: Solution) -> str:
    header = "submission,win rate,95% interval,regret,worst,score,s,us,status"
    cells = [["", *header.split(",")]]
    for row in sort_by_rank(rows):
        rank = 1 + sum((other.win_rate or 0) > (row.win_rate or 0) for other in rows)
        bounds = [f"{end:.4f}" for end in (row.win_rate_low, row.win_rate_high) if end is not None]
        cells.append(
            [
                "" if row.win_rate is None else str(rank),
                row.submission,
                format_number(row.win_rate, 4),
                " to ".join(bounds),
                format_number(row.regret, 4),
                format_number(row.worst_win_rate, 4),
                format_number(row.score, 3),
                format_number(row.seconds, 2),
                format_number(row.policy_microseconds, 2),
                row.status,
            ]
        )
    title = (
        f"Model {model_name}: the best possible win rate is {solution.best_win_rate:.4f}, "
        f"and the best fixed play's is {solution.best_fixed_win_rate:.4f}"
    )
    return cli.escape_text(title) + "\n" + cli.format_table(cells)
