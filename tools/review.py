"""Train a learner, then print its costliest mistakes and one game, play by play."""

import argparse
import sys
import time
from pathlib import Path

sys.path.insert(1, str(Path(__file__).resolve().parent.parent))

import cli
import narration
import submissions
from runner import Trial, TrialRunner
from trial_protocol import TrialOptions

import nfl_model


def run_review(args: argparse.Namespace) -> None:
    submission = submissions.find_one_submission(args.learner)
    if args.picture:
        cli.check_picture_path(args.picture)
    model = nfl_model.load_model(args.model)
    options = TrialOptions(
        model,
        args.seconds,
        seed=args.seed,
        review_mistakes=True,
        review_first_downs=bool(args.picture),
    )
    with TrialRunner(args.python) as runner:
        best_rate, start = runner.solve_model(model).best_win_rate, time.monotonic()
        with cli.show_progress("training", lambda: (time.monotonic() - start) / (args.seconds + 1)):
            result = runner.run_trial(Trial(submission, options))
    review = result.review
    if review is None:
        cause = result.fault or f"{result.simulation_reason}, so it cannot be reviewed"
        raise cli.UserError(f"{args.learner}: {cause}")
    regret = max(0.0, best_rate - review.win_rate)
    print(f"win rate {review.win_rate:.6f}  best possible {best_rate:.6f}  regret {regret:.6f}")
    if result.simulation_reason:
        print(narration.describe_inconsistency(result.simulation_reason))
    print("", narration.format_mistakes(model, review), "", sep="\n")
    print(narration.format_game(model, review.game))
    if args.picture:
        import plots  # Imported late, since nothing else needs matplotlib.

        plots.draw_review(review, best_rate, model.names, args.picture)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("model", metavar="MODEL", help=cli.MODEL_HELP)
    add("seconds", metavar="SECONDS", type=cli.parse_seconds, help="the time limit for q_learn")
    add("--learner", metavar="PATH", type=Path, default=cli.QFL_PATH, help="a file or a directory")
    add("--seed", metavar="S", type=cli.parse_nonnegative, help="seed the model's draws")
    add("--picture", metavar="FILE", type=Path, help="plot the plays and the regret in this file")
    cli.add_python_option(parser)
    return parser


if __name__ == "__main__":
    sys.exit(cli.run_command(build_parser(), run_review))
