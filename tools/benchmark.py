"""Measure qfl.py beside the reference learners and any other file, and print Markdown tables."""

import argparse
import functools
import sys
from collections.abc import Sequence
from itertools import cycle, islice
from pathlib import Path
from statistics import geometric_mean, mean

sys.path.insert(1, str(Path(__file__).resolve().parent.parent))

import ablations
import cli
import game_families
from runner import Trial, TrialRunner
from submissions import Submission, find_one_submission
from trial_protocol import TrialOptions, TrialResult

REFERENCE_PATHS = {
    "table": cli.TOOLS_DIRECTORY / "baseline.py",
    "linear": cli.TOOLS_DIRECTORY / "linear_baseline.py",
}
SEEDS = 100, 101, 102  # No setting was tuned on these, and they were not selected.
DEFAULT_LIMITS = 0.1, 0.3, 1.0, 9.0
DEFAULT_PLAY_COUNTS = 3, 34
MIN_REGRET = 1e-5  # In ratios and geometric means, a smaller regret counts as this.
ABLATION_MODELS = "model:0", "model:1", "model:2"
ABLATION_STEPS = 2 * 10**6

build_model = functools.cache(game_families.build_model)


def list_rows(play_counts: Sequence[int]) -> dict[str, list[str]]:
    """Return the names of each row's models."""
    rows = {f"model {number}": [f"model:{number}"] for number in range(4)}
    if game_families.COURSE_DIRECTORY.is_dir():
        rows |= {f"course {number}": [f"course:{number}"] for number in range(2)}
        rows["dealt-anew"] = [f"dealt-anew:{seed}" for seed in SEEDS]
    for count in play_counts:
        for family in game_families.FAMILIES:
            rows[f"{family}, {count}"] = [f"{family}:{count}:{seed}" for seed in SEEDS]
    return rows


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(title: str, *columns: str) -> None:
    print(f"\n## {title}\n")
    print_row(*columns)
    print_row(*["---"] * len(columns))


def average_regrets(rows: Sequence[Sequence[float]]) -> list[float]:
    """Return each column's geometric mean."""
    columns = zip(*rows, strict=True)
    return [geometric_mean(max(regret, MIN_REGRET) for regret in column) for column in columns]


def describe_costs(results: Sequence[TrialResult], limit: float) -> str:
    seconds = [result.training_seconds or 0 for result in results]
    return (
        f"{sum(value > limit for value in seconds)} of {len(results)} runs late; "
        f"at most {max(seconds):.3f} s and {max(r.training_megabytes for r in results):.0f} MB; "
        f"policy {mean(r.mean_microseconds or 0 for r in results):.1f} µs on average, "
        f"{max(r.slowest_microseconds for r in results):.1f} µs at the slowest position"
    )


def print_comparison(
    args: argparse.Namespace,
    runner: TrialRunner,
    learners: dict[str, Submission],
    rows: dict[str, list[str]],
    limit: float,
) -> None:
    print_header(f"Mean regret at {limit:g} s", "playbook", *learners)
    results_by_learner: dict[str, list[TrialResult]] = {name: [] for name in learners}
    regrets_by_size: dict[int, list[list[float]]] = {}
    for label, model_names in rows.items():
        models = [build_model(name) for name in islice(cycle(model_names), args.runs)]
        # Interleaved, so that a change in the machine's speed affects all learners alike.
        trials = [Trial(s, TrialOptions(m, limit)) for m in models for s in learners.values()]
        results = runner.run_trials(trials, args.jobs)
        regrets = list(map(runner.compute_regret, trials, results, strict=True))
        means = [mean(regrets[index :: len(learners)]) for index in range(len(learners))]
        for index, name in enumerate(learners):
            results_by_learner[name] += results[index :: len(learners)]
        regrets_by_size.setdefault(models[0].offensive_playbook_size(), []).append(means)
        print_row(label, *(f"{regret:.5f}" for regret in means))
    for size, size_rows in sorted(regrets_by_size.items()):
        print_row(
            f"geometric mean, {size} plays", *(f"{r:.5f}" for r in average_regrets(size_rows))
        )
    overall = average_regrets([row for size_rows in regrets_by_size.values() for row in size_rows])
    print_row("qfl / this learner, all rows", *(f"{overall[0] / regret:.2f}" for regret in overall))
    print()
    for name, results in results_by_learner.items():
        print(f"- {name}: {describe_costs(results, limit)}", flush=True)


def print_ablations(args: argparse.Namespace, runner: TrialRunner, learner: Submission) -> None:
    step_budget = args.steps or ABLATION_STEPS
    columns = [
        f"{name.replace(':', ' ')}, {step_budget / 1e6:g} M steps" for name in ABLATION_MODELS
    ]
    print_header("Mean regret with one part removed", "removed", *columns)
    for part in args.ablations or ablations.ABLATIONS:
        cells = []
        for name in ABLATION_MODELS:
            trials = [
                Trial(learner, TrialOptions(build_model(name), None, step_budget, seed, part))
                for seed in range(args.runs)
            ]
            results = runner.run_trials(trials, args.jobs)
            cells.append(f"{mean(map(runner.compute_regret, trials, results, strict=True)):.4f}")
        print_row(part, *cells)


def run_benchmark(args: argparse.Namespace) -> None:
    all_rows = list_rows(list(game_families.DEFENSE_COUNTS))
    labels = args.rows or list(list_rows(DEFAULT_PLAY_COUNTS))
    for label in labels:
        if label not in all_rows:
            raise cli.UserError(f"--rows has {label!r}, but the rows are {'; '.join(all_rows)}")
    paths = {"qfl": cli.QFL_PATH} | {name: REFERENCE_PATHS[name] for name in args.references}
    paths |= {"against": args.against} if args.against else {}
    learners = {name: find_one_submission(path) for name, path in paths.items()}
    with TrialRunner(args.python) as runner:
        if args.ablations is not None:
            print_ablations(args, runner, learners["qfl"])
            return
        for limit in args.limits:
            print_comparison(args, runner, learners, {k: all_rows[k] for k in labels}, limit)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add, references = parser.add_argument, list(REFERENCE_PATHS)
    add("--limits", metavar="S", nargs="+", type=cli.parse_seconds, help="the time limits")
    add("--rows", metavar="ROW", nargs="+", help='only these, such as "model 0" "fresh, 200"')
    add("--references", nargs="*", choices=references, help="the reference learners to include")
    add("--against", metavar="PATH", type=Path, help="another learner to compare with")
    add(
        "--ablations",
        metavar="PART",
        nargs="*",
        choices=list(ablations.ABLATIONS),
        help="instead, measure qfl.py without each of these parts (default: all)",
    )
    add("--steps", metavar="N", type=cli.parse_count, help="the budget of every ablation run")
    add("--runs", metavar="N", type=cli.parse_count, help="runs per figure (default: 3)")
    cli.add_jobs_option(parser)
    cli.add_python_option(parser)
    parser.set_defaults(limits=DEFAULT_LIMITS, references=references, runs=len(SEEDS))
    return parser


if __name__ == "__main__":
    sys.exit(cli.run_command(build_parser(), run_benchmark))
