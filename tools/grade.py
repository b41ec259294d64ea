"""Train each submission in a new process, and rank the submissions by exact win rate."""

import argparse
import contextlib
import sys
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

sys.path.insert(1, str(Path(__file__).resolve().parent.parent))

import cli
import csv_files
import feedback
import grade_rows
import submissions
from grade_rows import GradeRow
from runner import Trial, TrialRunner, generate_seeds
from trial_protocol import TrialOptions, TrialResult

import nfl_model


class Grading:
    """Saves each row and feedback file as soon as its runs end, so an interrupt loses none."""

    def __init__(self, args: argparse.Namespace, runner: TrialRunner, names: Sequence[str]) -> None:
        self.args, self.runner, self.names = args, runner, names
        self.models = {name: nfl_model.load_model(name) for name in args.model}
        self.solutions = {name: runner.solve_model(model) for name, model in self.models.items()}
        self.results: dict[tuple[str, str], dict[int, TrialResult]] = defaultdict(dict)
        self.feedback_sections: dict[str, dict[str, str]] = defaultdict(dict)
        self.rows: list[GradeRow] = []

    def run_trials(self, students: Sequence[submissions.Submission]) -> None:
        args, trials, keys = self.args, [], []
        seeds = generate_seeds(args.seed, args.runs)
        for student in students:
            for model_name, model in self.models.items():
                for seed in seeds:
                    options = TrialOptions(
                        model, args.seconds, args.steps, seed, review_mistakes=bool(args.feedback)
                    )
                    trials.append(Trial(student, options))
                    keys.append((student.name, model_name))

        def add_result(index: int, result: TrialResult) -> None:
            results = self.results[keys[index]]
            results[index] = result
            if len(results) == args.runs:
                self.save_row(*keys[index], [results[i] for i in sorted(results)])

        self.runner.run_trials(trials, args.jobs, add_result)

    def save_row(self, name: str, model_name: str, results: Sequence[TrialResult]) -> None:
        args, solution, note = self.args, self.solutions[model_name], ""
        row = grade_rows.summarize_results(name, model_name, results, solution, args.seconds)
        self.rows.append(row)
        if args.csv:
            was_replaced = csv_files.save_grade(args.csv, row, args.update, list(self.models))
            note = "" if not args.update else " (row replaced)" if was_replaced else " (row added)"
        if args.feedback:
            sections = self.feedback_sections[name]
            sections[model_name] = feedback.format_feedback(row, self.models[model_name], results)
            if len(sections) == len(self.models):
                stem = feedback.get_file_stem(name, self.names)
                feedback.write_feedback(args.feedback, stem, [sections[m] for m in self.models])
        progress = f"[{len(self.rows)}/{len(self.names) * len(self.models)}]"
        cli.print_status(f"{progress} {name}, model {model_name}: {row.status}{note}")

    def print_rankings(self) -> None:
        for model_name, solution in self.solutions.items():
            rows = [row for row in self.rows if row.model == model_name]
            print(grade_rows.format_ranking(rows, model_name, solution) + "\n")


def check_update(args: argparse.Namespace, names: Sequence[str]) -> None:
    """Fail before any training if the rows could not be merged into the file."""
    if not args.csv or not args.csv.is_file():
        raise cli.UserError(f"--update needs --csv with an existing file, not {args.csv}")
    cli.check_output_path("--csv", args.csv)
    table = csv_files.GradesTable(args.csv)
    for model_name in args.model:
        names_by_row: dict[int, str] = {}
        for name in names:
            cells = table.find_row(name, model_name)
            if cells and (other := names_by_row.setdefault(id(cells), name)) != name:
                raise cli.UserError(f"--csv {args.csv}: one row matches {other!r} and {name!r}")


def run_grading(args: argparse.Namespace) -> None:
    own_paths = [Path(path) for path in (args.csv, args.feedback) if path]
    own_paths += [Path(name) for name in args.model if name not in nfl_model.BUILT_IN_MODELS]
    students = submissions.find_submissions(args.paths, own_paths)
    names = [student.name for student in students]
    with contextlib.ExitStack() as stack:
        runner = stack.enter_context(TrialRunner(args.python))
        if args.update:
            check_update(args, names)
        elif args.csv:
            hint = ", or pass --update to replace only these students' rows"
            stack.enter_context(csv_files.create_table(args.csv, GradeRow._fields, hint))
        grading = Grading(args, runner, names)
        if args.feedback:
            args.feedback.mkdir(parents=True, exist_ok=True)
        stack.callback(grading.print_rankings)
        grading.run_trials(students)
    if args.runs == 1:
        print("One run each. For intervals, use --runs 5.")


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="This is not a sandbox: submissions run with your permissions.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("paths", metavar="PATH", nargs="+", type=Path, help="a student's or a class's files")
    add("--model", metavar="M", action="append", required=True, help=cli.MODEL_HELP)
    cli.add_budget_options(parser)
    add("--runs", metavar="N", type=cli.parse_count, default=1, help="runs per row (default: 1)")
    cli.add_jobs_option(parser)
    add("--csv", metavar="FILE", type=Path, help="write the rows to this new file")
    add("--update", action="store_true", help="replace these students' rows in the --csv file")
    add("--feedback", metavar="DIR", type=Path, help="write a text file for each student here")
    cli.add_python_option(parser)
    return parser


if __name__ == "__main__":
    sys.exit(cli.run_command(build_parser(), run_grading))
