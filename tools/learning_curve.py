"""Measure exact regret against the training budget, for one or more learners."""

import argparse
import contextlib
import itertools
import sys
from collections.abc import Sequence
from pathlib import Path
from statistics import mean

sys.path.insert(1, str(Path(__file__).resolve().parent.parent))

import cli
import csv_files
import submissions
from runner import Trial, TrialRunner, generate_seeds
from trial_protocol import CurvePoint, TrialOptions, TrialResult

import nfl_model

# Two budgets per factor of 10, up to the one given.
SECONDS_POINT_COUNT = 5
STEPS_POINT_COUNT = 7


def list_budgets(args: argparse.Namespace) -> list[float]:
    option, maximum = ("--seconds", args.seconds) if args.steps is None else ("--steps", args.steps)
    if not maximum:
        raise cli.UserError(f"{option} must be above 0 for a log axis, not {maximum:g}")
    if args.steps is None:
        budgets = {float(f"{maximum / 10 ** (i / 2):.2g}") for i in range(1, SECONDS_POINT_COUNT)}
    else:
        budgets = {max(1, round(maximum / 10 ** (i / 2))) for i in range(1, STEPS_POINT_COUNT)}
    return sorted(budgets | {maximum})


def measure_curves(
    args: argparse.Namespace,
    runner: TrialRunner,
    model: nfl_model.NFLStrategy,
    learners: Sequence[submissions.Submission],
) -> list[CurvePoint]:
    """Train from scratch at each budget, with the learners interleaved."""
    budgets, seeds = list_budgets(args), generate_seeds(args.seed, args.runs)
    cases = list(itertools.product(budgets, seeds, learners))
    trials = [
        Trial(learner, TrialOptions(model, budget, seed=seed))
        if args.steps is None
        else Trial(learner, TrialOptions(model, step_budget=int(budget), seed=seed))
        for budget, seed, learner in cases
    ]
    regrets: dict[tuple[str, float], list[float]] = {
        (learner.name, budget): [] for learner in learners for budget in budgets
    }
    counter = itertools.count(1)

    def add_result(index: int, result: TrialResult) -> None:
        budget, _, learner = cases[index]
        regret = runner.compute_regret(trials[index], result)
        regrets[learner.name, budget].append(regret)
        progress = f"[{next(counter)}/{len(trials)}]"
        cli.print_status(f"{progress} {learner.name}, {budget:,}: regret {regret:.5f}")

    runner.run_trials(trials, args.jobs, add_result)
    points = []
    for (name, budget), values in regrets.items():
        low, high = cli.compute_mean_interval(values) if len(values) > 1 else (None, None)
        points.append(CurvePoint(name, budget, mean(values), low, high))
    return points


def format_points(points: Sequence[CurvePoint], unit: str) -> str:
    rows = [["learner", unit, "regret", "95% interval"]]
    for point in points:
        interval = "" if point.low is None else f"{point.low:.5f} to {point.high:.5f}"
        rows.append([point.learner, f"{point.budget:,}", f"{point.regret:.5f}", interval])
    return cli.format_table(rows)


def run_curves(args: argparse.Namespace) -> None:
    learners = [submissions.find_one_submission(path) for path in dict.fromkeys(args.learners)]
    model, unit = nfl_model.load_model(args.model), "seconds" if args.steps is None else "steps"
    header = ["learner", unit, "regret", "regret_low", "regret_high", "runs", "best_fixed_regret"]
    if args.picture:
        cli.check_picture_path(args.picture)
    with (
        TrialRunner(args.python) as runner,
        csv_files.create_table(args.csv, header) if args.csv else contextlib.nullcontext(),
    ):
        points = measure_curves(args, runner, model, learners)
        solution = runner.solve_model(model)
        fixed_regret = max(0.0, solution.best_win_rate - solution.best_fixed_win_rate)
        if args.csv:
            rows = [list(map(csv_files.format_cell, (*p, args.runs, fixed_regret))) for p in points]
            csv_files.write_table(args.csv, [header, *rows])
    if args.picture:
        import plots  # Imported late, since nothing else needs matplotlib.

        runs = f"mean of {args.runs} runs, with 95% intervals" if args.runs > 1 else "one run"
        title = f"Model {args.model}: {runs}"
        plots.draw_curves(points, fixed_regret, unit, title, args.picture)
    else:
        print(format_points(points, unit))
        print(f"The best fixed play's regret is {fixed_regret:.5f}.")


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("learners", metavar="LEARNER", nargs="+", type=Path, help="a Python file or a directory")
    add("--model", metavar="M", required=True, help=cli.MODEL_HELP)
    cli.add_budget_options(parser)
    add("--runs", metavar="N", type=cli.parse_count, default=3, help="runs per point (default: 3)")
    cli.add_jobs_option(parser)
    add("--picture", metavar="FILE", type=Path, help="plot the curves here, instead of a table")
    add("--csv", metavar="FILE", type=Path, help="write the points to this new file")
    cli.add_python_option(parser)
    return parser


if __name__ == "__main__":
    sys.exit(cli.run_command(build_parser(), run_curves))
