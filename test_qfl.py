"""The driver: train with `qfl.q_learn`, simulate the policy, and print its win rate."""

import argparse
import collections
import contextlib
import errno
import importlib
import math
import multiprocessing
import os
import random
import shutil
import statistics
import sys
import textwrap
import threading
import time
import unicodedata

import nfl_model

TYPE_CHECKING = False  # The annotations need a newer Python than the code does.
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence
    from multiprocessing.connection import Connection
    from typing import Any

    from nfl_model import NFLStrategy, Policy

# ------------------------------------------------------------------------ Arguments

MODEL_HELP = "0 or 1 (3 plays), 2 or 3 (34 plays), or the path of a JSON playbook"


def make_number_parser(number_type: "type[float]", minimum: int) -> "Callable[[str], float]":
    """Return an argparse type for a finite `number_type` of at least `minimum`."""
    noun = "an integer" if number_type is int else "a finite number"

    def parse_number(text: str) -> float:
        with contextlib.suppress(ValueError):
            if minimum <= number_type(text) <= sys.float_info.max:
                return number_type(text)
        message = "must be {} of at least {}, not {!r}".format(noun, minimum, text)
        raise argparse.ArgumentTypeError(message)

    return parse_number


parse_seconds = make_number_parser(float, 0)
parse_count = make_number_parser(int, 1)
parse_nonnegative = make_number_parser(int, 0)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description="Learn to call plays in a two-minute drill, and print the win rate.",
        epilog="example: %(prog)s 0 9 250000 --report",
        allow_abbrev=False,
    )
    add, downs = parser.add_argument, range(1, nfl_model.NFLStrategy.DOWNS + 1)
    add("model", metavar="MODEL", help=MODEL_HELP)
    add("seconds", metavar="SECONDS", type=parse_seconds, help="the time limit for training")
    add("games", metavar="GAMES", type=parse_count, help="the number of games to simulate")
    add("--report", action="store_true", help="compare the policy with the optimal one")
    add("--runs", metavar="N", type=parse_count, help="train N times; print mean, sd and worst")
    add("--seed", metavar="S", type=parse_nonnegative, help="seed the learner and the games")
    add("--steps", metavar="N", type=parse_nonnegative, help="train for N steps, not SECONDS")
    add("--call-sheet", action="store_true", help="print the policy's plays by yards and clock")
    add("--down", type=int, choices=downs, help="the call sheet's down (default: 1)")
    add("--distance", metavar="YARDS", type=parse_count, help="its distance (default: 10)")
    return parser


# ------------------------------------------------------------------ Terminal output

BAR_WIDTH = 30
BAR_INTERVAL_SECONDS = 0.2
SECONDS_PER_TICK = 5
OUTPUT_ERRORS = errno.EPIPE, errno.ENOSPC
EXIT_USAGE = 2
EXIT_INTERRUPTED = 130  # What a shell reports for SIGINT.
EXIT_CLOSED_PIPE = 141  # What a shell reports for SIGPIPE.


class UserError(Exception):
    """An error that the user can fix. It is printed as one line, with no traceback."""


@contextlib.contextmanager
def show_progress(label: str, get_fraction: "Callable[[], float]") -> "Iterator[None]":
    """Draw a progress bar if standard error is a terminal. A thread polls `get_fraction`."""
    if not sys.stderr.isatty():
        yield
        return
    finished = threading.Event()

    def draw_bar() -> None:
        line = ""
        while not finished.wait(BAR_INTERVAL_SECONDS):
            fraction = min(1.0, get_fraction())
            bar = ("#" * int(fraction * BAR_WIDTH)).ljust(BAR_WIDTH)
            line = "{} [{}] {:4.0%}".format(label, bar, fraction)
            print("\r" + line, end="", file=sys.stderr, flush=True)
        print("\r" + " " * len(line) + "\r", end="", file=sys.stderr, flush=True)

    thread = threading.Thread(target=draw_bar, daemon=True)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()


def format_clock(ticks: int) -> str:
    return "{}:{:02}".format(*divmod(ticks * SECONDS_PER_TICK, 60))


def format_table(rows: "Sequence[Sequence[str]]") -> str:
    cells = [[escape_text(cell) for cell in row] for row in rows]
    widths = [max(map(measure_width, column)) for column in zip(*cells)]
    lines = (
        "  ".join(cell + " " * (width - measure_width(cell)) for cell, width in zip(row, widths))
        for row in cells
    )
    return "\n".join(line.rstrip() for line in lines)


def escape_text(text: str, encoding: "str | None" = None) -> str:
    """Escape control characters, and those that `encoding` (standard output's) lacks."""
    encoding = encoding or sys.stdout.encoding or "utf-8"
    text = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
    return text.encode(encoding, "backslashreplace").decode(encoding)


def measure_width(text: str) -> int:
    """Return the number of terminal columns that `text` takes."""
    letters = [char for char in text if not unicodedata.combining(char)]
    return sum(1 + (unicodedata.east_asian_width(char) in "WF") for char in letters)


def run_command(
    parser: argparse.ArgumentParser,
    command: "Callable[[argparse.Namespace], None]",
    argv: "Sequence[str] | None" = None,
) -> int:
    """Call `command` with the parsed arguments, and return an exit code."""
    args = parser.parse_args(argv)
    try:
        command(args)
        sys.stdout.flush()  # So that a closed pipe raises here, not at exit.
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
    except (UserError, OSError, nfl_model.PlaybookError, nfl_model.YardstickError) as error:
        # Every write to a file names that file in its errors, so these are standard output's.
        if isinstance(error, OSError) and error.errno in OUTPUT_ERRORS and not error.filename:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # For the flush at exit.
            if error.errno == errno.EPIPE:
                return EXIT_CLOSED_PIPE
            error.filename = "standard output"
        print("{}: error: {}".format(parser.prog, escape_text(str(error))), file=sys.stderr)
        return EXIT_USAGE
    return 0


# -------------------------------------------------------------------------- One run

GAMES_PER_CHUNK = 5000


class RunResult:
    """One run's measurements. The last three are set only when an option asks for them."""

    def __init__(self, seconds: float, step_count: int, simulated_win_rate: float) -> None:
        self.seconds, self.step_count = seconds, step_count
        self.simulated_win_rate = simulated_win_rate
        self.exact_win_rate = None  # type: float | None
        self.latency_microseconds = 0.0
        self.call_sheet = ""


def run_once(model: "NFLStrategy", args: argparse.Namespace, seed: int, label: str) -> RunResult:
    qfl = importlib.import_module("qfl")  # Imported late: the tools need no working learner.
    random.seed(seed)  # The model draws from the global generator, as the course's does.
    start = time.monotonic()

    def get_fraction() -> float:
        if args.steps is None:
            return float((time.monotonic() - start) / (args.seconds or 1))
        return float(model.step_count / (args.steps or 1))

    with show_progress(label + "training", get_fraction):
        start = time.monotonic()
        if args.steps is None:
            policy = qfl.q_learn(model, args.seconds)
        else:
            policy = qfl.train(model, qfl.Steps(args.steps), random.getrandbits(64))
        seconds = time.monotonic() - start
    if args.steps is None and seconds > args.seconds:
        message = "warning: q_learn took {:.4f} s, over its limit of {:g} s"
        print(message.format(seconds, args.seconds), file=sys.stderr, flush=True)
    result = RunResult(seconds, model.step_count, simulate_games(model, policy, args.games, label))
    if args.report:
        positions = [position for position, _ in nfl_model.sample_decisions(model, policy)]
        result.latency_microseconds = nfl_model.measure_latency(policy, positions)
        with contextlib.suppress(nfl_model.InconsistentPolicyError):
            solver = build_solver(model, policy, label + "scoring")
            result.exact_win_rate = solver.compute_best_win_rate()
    if args.call_sheet or args.down or args.distance:
        distance = args.distance or nfl_model.FIRST_DOWN_YARDS
        result.call_sheet = format_call_sheet(model, policy, args.down or 1, distance, args.width)
    return result


def simulate_games(model: "NFLStrategy", policy: "Policy", game_count: int, label: str) -> float:
    win_count = played_count = 0
    with show_progress(label + "playing", lambda: played_count / game_count):
        while played_count < game_count:
            chunk_size = min(GAMES_PER_CHUNK, game_count - played_count)
            win_count += round(chunk_size * model.simulate(policy, chunk_size))
            played_count += chunk_size
    return win_count / game_count


def build_solver(
    model: "NFLStrategy", policy: "Policy | None", label: str
) -> nfl_model.ExactSolver:
    fractions = collections.deque([0.0], maxlen=1)
    with show_progress(label, lambda: fractions[0]):
        return nfl_model.ExactSolver(model, policy, fractions.append)


def send_run_result(connection: "Connection", *arguments: "Any") -> None:
    with contextlib.suppress(KeyboardInterrupt):  # The parent gets the signal too.
        result = run_once(*arguments)
        sys.stdout.flush()
        connection.send(result)


def run_in_new_process(*arguments: object) -> RunResult:
    """Call `run_once` in an interpreter that has compiled nothing yet, like a grader's."""
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=send_run_result, args=(sender, *arguments))
    process.start()
    sender.close()
    try:
        result = receiver.recv()  # type: RunResult
        return result
    except EOFError:
        process.join(1)  # Lets it finish printing the traceback.
        sys.exit("the run's process exited without a result")
    finally:
        process.terminate()  # The learner may have left threads running.
        process.join()
        receiver.close()


# ----------------------------------------------------------------------- The report

Z_95 = 1.96
SHEET_COLUMN_COUNT = 8
SHEET_ROW_COUNT = 16

Baselines = collections.namedtuple("Baselines", "best_win_rate random_win_rate fixed_win_rates")


def compute_baselines(model: "NFLStrategy") -> Baselines:
    solver = build_solver(model, None, "building the graph")
    play_count = model.offensive_playbook_size()
    rates = []  # type: list[float]
    # The optimal and the random policy each cost as much as all the fixed plays.
    with show_progress("solving", lambda: (len(rates) / play_count + 2 * bool(rates)) / 3):
        best_rate, random_rate = solver.compute_best_win_rate(), solver.compute_random_win_rate()
        for play in range(play_count):
            rates.append(solver.compute_fixed_win_rate(play))
    return Baselines(best_rate, random_rate, rates)


def compute_wilson_interval(win_rate: float, game_count: int) -> "tuple[float, float]":
    """Return a 95% interval for a win rate, which is valid near 0 and 1 as well."""
    ratio = Z_95**2 / game_count
    center = (win_rate + ratio / 2) / (1 + ratio)
    half_width = math.sqrt(ratio * win_rate * (1 - win_rate) + ratio**2 / 4) / (1 + ratio)
    return max(0.0, center - half_width), min(1.0, center + half_width)


def format_rates(rates: "list[float]", find_worst: "Callable[[list[float]], float]" = min) -> str:
    """Return one rate as it is, and several as their mean, standard deviation and worst."""
    if len(rates) == 1:
        return "{:.6f}".format(rates[0])
    values = statistics.mean(rates), statistics.stdev(rates), find_worst(rates)
    return "mean {:.6f}  sd {:.6f}  worst {:.6f}".format(*values)


def format_report(
    model: "NFLStrategy", args: argparse.Namespace, runs: "list[RunResult]", baselines: Baselines
) -> str:
    simulated = [run.simulated_win_rate for run in runs]
    interval = compute_wilson_interval(statistics.mean(simulated), args.games * len(runs))
    exact = [run.exact_win_rate for run in runs if run.exact_win_rate is not None]
    is_exact = len(exact) == len(runs)
    regrets = [max(0.0, baselines.best_win_rate - r) for r in (exact if is_exact else simulated)]
    fixed_rate = max(baselines.fixed_win_rates)
    fixed_name = model.names[baselines.fixed_win_rates.index(fixed_rate)]
    seconds, step_count = max((run.seconds, run.step_count) for run in runs)
    limit = "" if args.steps is not None else " of {:g} s".format(args.seconds)
    latency = runs[-1].latency_microseconds, nfl_model.LATENCY_LIMIT_MICROSECONDS
    rows = [
        ["simulated", "{}  (95%: {:.4f} to {:.4f})".format(format_rates(simulated), *interval)],
        ["exact", format_rates(exact) if is_exact else "none: the policy is random or has memory"],
        ["best possible", format_rates([baselines.best_win_rate])],
        ["regret", format_rates(regrets, max) + ("" if is_exact else "  (simulated)")],
        ["best fixed play", "{:.6f}  ({})".format(fixed_rate, fixed_name)],
        ["random play", format_rates([baselines.random_win_rate])],
        ["training time", "{:.3f} s{}  ({:,} steps)".format(seconds, limit, step_count)],
        ["policy time", "{:.2f} us of {} us".format(*latency)],
    ]
    return format_table(rows)


def make_descending_range(maximum: int, max_length: int) -> range:
    return range(maximum, 0, -math.ceil(maximum / max_length))


def format_call_sheet(
    model: "NFLStrategy", policy: "Policy", down: int, distance: int, width: int
) -> str:
    """Return the plays for a down and distance, by yards and clock, within `width` columns."""
    start_yards, _, _, start_ticks = model.initial_position()
    column_count = max(1, min(SHEET_COLUMN_COUNT, width // len("10:00  ") - 1))
    all_ticks = make_descending_range(start_ticks, column_count)
    all_yards = make_descending_range(start_yards, SHEET_ROW_COUNT)
    downs = model.DOWNS + 1 - down
    plays = [[policy((y, downs, min(distance, y), t)) for t in all_ticks] for y in all_yards]

    def format_grid(format_play: "Callable[[int], str]") -> str:
        rows = [[str(y).rjust(5), *map(format_play, row)] for y, row in zip(all_yards, plays)]
        return format_table([["yards", *map(format_clock, all_ticks)], *rows])

    title = "Down {} and {} (or goal), by yards to score and time left".format(down, distance)
    sheet = format_grid(lambda play: model.names[play])
    if max(map(measure_width, sheet.splitlines())) > width:
        used_plays = sorted({play for row in plays for play in row})
        legend = [[str(play).rjust(5), model.names[play]] for play in used_plays]
        sheet = format_grid(str) + "\n\n" + format_table(legend)
    return textwrap.fill(title, width) + "\n" + sheet


# ----------------------------------------------------------------------------- main


def run_experiment(args: argparse.Namespace) -> None:
    model, qfl = nfl_model.load_model(args.model), importlib.import_module("qfl")
    if args.steps is not None and not (hasattr(qfl, "train") and hasattr(qfl, "Steps")):
        raise UserError("--steps needs train(model, budget, seed) and Steps(limit) in qfl.py")
    if args.steps is None and not hasattr(qfl, "q_learn"):
        raise UserError("qfl.py has no q_learn(model, limit)")
    # Solved first, so that a game that is too large is refused before any training.
    baselines = compute_baselines(model) if args.report else None
    args.width = shutil.get_terminal_size().columns
    seed_generator, runs = random.Random(args.seed), []
    for run_number in range(1, (args.runs or 1) + 1):
        label = "run {}/{}: ".format(run_number, args.runs) if args.runs else ""
        # Earlier work has warmed up PyPy, which would overstate a run's speed.
        run = run_in_new_process if args.runs or args.report else run_once
        runs.append(run(model, args, seed_generator.getrandbits(64), label))
        if args.runs:
            print("run {}  {:.6f}".format(run_number, runs[-1].simulated_win_rate), flush=True)
    if baselines:
        print(format_report(model, args, runs, baselines))
    elif args.runs:
        print(format_rates([result.simulated_win_rate for result in runs]))
    else:
        print(runs[0].simulated_win_rate)
    if runs[-1].call_sheet:
        print("\n" + runs[-1].call_sheet)


def main(argv: "Sequence[str] | None" = None) -> int:
    """Run the command line, and return its exit code."""
    return run_command(build_parser(), run_experiment, argv)


if __name__ == "__main__":
    sys.exit(main())
