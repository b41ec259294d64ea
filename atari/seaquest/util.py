"""Helpers that know no game: the command line, a training run's folder, and scoring.

They live here because Seaquest is handed in as three files. Pong imports them too.
"""

import argparse
import contextlib
import fcntl
import io
import json
import math
import os
import resource
import shutil
import signal
import statistics
import sys
import time
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, Self

import ale_py
import numpy as np
from ale_py import roms
from numpy.typing import NDArray
from PIL import Image

# A notebook's backend is not installed here. TensorFlow too imports matplotlib, which checks.
os.environ.pop("MPLBACKEND", None)

Array = NDArray[Any]

FRAME_SKIP = 4  # Frames in a step.
MAX_FRAMES = 108_000  # Half an hour of play, the usual cap on a game.
SAVE_SECONDS = 30
FIRST_SAVE_SECONDS = 5  # The gaps double from here, so that a new run soon shows life.
SMOOTHING_GAMES = 50
MAX_SEED = 2**30  # The emulator takes 32-bit seeds, and each game adds to this one.
MAX_GIF_STEPS = 9000  # Ten minutes of play. The frames wait in memory.
GIF_STEP_MILLISECONDS = 70  # Four frames at 60 a second, to a GIF's precision.
STATE_FILE, STATE_FORMAT = "resume.npz", 1
STICKY_HELP = "the chance, each frame, that the last action repeats"


class UserError(Exception):
    """A problem that the user can fix. It is shown without a traceback."""


# --------------------------------------------------------------------- Command line


def bounded(kind: type[float], least: float, most: float = math.inf) -> Callable[[str], float]:
    """Return an argparse type for a finite `kind` from `least` to `most`."""

    def number(text: str) -> float:
        value = kind(text)
        if not least <= value <= most or value == math.inf:
            span = f"{least} or more" if most == math.inf else f"from {least} to {most}"
            raise argparse.ArgumentTypeError(f"must be {span}, not {text}")
        return value

    return number


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> Any:
        self.exit(2, f"{self.prog}: error: {message} (see --help)\n")

    def run(self, command: Callable[[argparse.Namespace], None]) -> int:
        """Call `command` with the arguments, and return the exit code."""
        args = self.parse_args()
        try:
            command(args)
        except KeyboardInterrupt:
            return 130
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 141
        except (UserError, OSError, MemoryError) as error:
            cause = f"out of memory: {error}" if isinstance(error, MemoryError) else error
            print(f"{self.prog}: error: {cause}", file=sys.stderr)
            return 2
        return 0


class CommandLine:
    """The `train` and `play` commands. A game may add options, settings and commands."""

    def __init__(self, game: str, description: str | None, shipped_model: Path) -> None:
        self.parser = Parser(prog=game, description=description)
        self.commands = self.parser.add_subparsers(dest="command", required=True)
        self.defaults: dict[str, Any] = {}

        self.train = self.commands.add_parser("train", help="learn from nothing, or go on")
        self.train.set_defaults(game=game, defaults=self.defaults)
        add = self.train.add_mutually_exclusive_group(required=True).add_argument
        add("--out", metavar="DIR", type=Path, help="a new or empty folder")
        add("--resume", metavar="DIR", type=Path, help="go on with the run in this folder")
        add = self.train.add_mutually_exclusive_group().add_argument
        add("--minutes", metavar="M", type=bounded(float, 0.001), help="how much (more) time")
        add("--steps", metavar="N", type=bounded(int, 1), help="or steps; a seed then repeats")
        self.setting("--seed", 0, "seeds the games and the learner", type=bounded(int, 0, MAX_SEED))

        self.play = self.commands.add_parser("play", help="print a model's mean score")
        add = self.play.add_argument
        add("--model", metavar="DIR", type=Path, default=shipped_model, help="a run's folder")
        add("--games", metavar="N", type=bounded(int, 1), help="default: 10")
        add("--seed", metavar="S", type=bounded(int, 0, MAX_SEED), default=0, help="default: 0")
        add("--sticky", metavar="P", type=bounded(float, 0, 1), help=STICKY_HELP)
        add("--gif", metavar="FILE", type=Path, help="record the first game in this new file")

    def setting(self, option: str, default: object, meaning: str, **details: Any) -> None:
        """Add an option of `train` that the run's folder records, and `--resume` keeps."""
        action = self.train.add_argument(option, help=f"{meaning} (default: {default})", **details)
        self.defaults[action.dest] = default

    def run(self, **commands: Callable[[argparse.Namespace], None]) -> int:
        ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
        return self.parser.run(lambda args: commands[args.command](args))


# ---------------------------------------------------------------- Files and memory


def write_atomically(path: Path, content: bytes) -> None:
    """Leave `path` with its old content or the new, whenever the process dies."""
    draft = path.with_name(f".{path.name}.draft")
    try:
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        draft.unlink(missing_ok=True)
        raise UserError(f"cannot write {path}: {error.strerror}") from error


def write_arrays(path: Path, **arrays: Any) -> None:
    content = io.BytesIO()
    np.savez(content, **arrays)
    write_atomically(path, content.getvalue())


@contextlib.contextmanager
def reading_arrays(path: Path, kind: str) -> Iterator[Mapping[str, Array]]:
    """Yield an .npz file's arrays. An error in using them means that the file is damaged."""
    if not path.is_file():
        raise UserError(f"no {kind}: {path} is missing")
    content = io.BytesIO(path.read_bytes())
    try:
        # NumPy would parse a header before the checksum has vouched for it.
        if zipfile.ZipFile(content).testzip():
            raise ValueError("a checksum differs")
        content.seek(0)
        with np.load(content) as arrays:
            yield arrays
    except UserError:
        raise
    except Exception as error:  # Damage surfaces as any of a dozen unrelated types.
        raise UserError(f"{path} is damaged or is not a {kind}") from error


def memory_limit() -> float:
    """Return the bytes that the machine, its container and `ulimit` allow."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for name in "memory.max", "memory/memory.limit_in_bytes":
        with contextlib.suppress(OSError, ValueError):
            limits.append(int(Path("/sys/fs/cgroup", name).read_text()))
    limits.append(resource.getrlimit(resource.RLIMIT_AS)[0])
    return min(limit for limit in limits if limit > 0)


def claim_folder(folder: Path, must_be_empty: bool) -> int:
    """Lock `folder` until the returned descriptor closes, as it does when the process dies."""
    if must_be_empty:
        folder.mkdir(parents=True, exist_ok=True)
    lock = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise UserError(f"another run is using {folder}") from None
    if must_be_empty and any(path.name != f".{STATE_FILE}.draft" for path in folder.iterdir()):
        os.close(lock)
        raise UserError(f"{folder} is not empty: choose a new folder, so that no run is lost")
    return lock


# ------------------------------------------------------------------------- Training


class Learner(Protocol):
    def state(self) -> list[Array]: ...
    def restore(self, state: Sequence[Array]) -> None: ...


class Run:
    """A training run's settings, clock, learning curve and saves.

    Ctrl-C, `kill` and a closed terminal let the current step finish, then save and stop.
    """

    def __init__(self, args: argparse.Namespace) -> None:
        self.folder: Path = args.resume or args.out
        self.seconds, self.steps = 0.0, 0
        self.curve: list[tuple[float, int, float]] = []  # (minutes, steps, score) of each game
        self.scores: Array = np.zeros(0)  # Of the games in play.
        self.state: list[Array] = []
        self.interrupted = False
        self.is_saved = bool(args.resume)
        given = {key: getattr(args, key) for key in args.defaults if getattr(args, key) is not None}
        if args.resume and given:
            raise UserError(f"--resume keeps the run's own settings: leave out {', '.join(given)}")
        if not (args.resume or args.minutes or args.steps):
            raise UserError("say how long to train, with --minutes or --steps")
        self.settings: dict[str, Any] = {"game": args.game, **args.defaults, **given}
        self.lock = claim_folder(self.folder, must_be_empty=not args.resume)
        if args.resume:
            self._load(args.game)
        if args.minutes:
            self.settings |= {"minutes": self.seconds / 60 + args.minutes, "steps": None}
        elif args.steps:
            self.settings |= {"minutes": None, "steps": self.steps + args.steps}
        elif self.progress() == 1:
            raise UserError(f"the run in {self.folder} is complete: add --minutes or --steps")
        # A resumed run must not replay the games that it began with.
        self.seed: int = (self.settings["seed"] + self.steps) % (MAX_SEED + 1)

    def _load(self, game: str) -> None:
        with reading_arrays(self.folder / STATE_FILE, "saved run") as saved:
            facts = json.loads(str(saved["facts"]))
            if (facts["format"], facts["settings"]["game"]) != (STATE_FORMAT, game):
                raise UserError(f"{self.folder} holds no {game} run that this version can resume")
            self.settings, self.seconds, self.steps = (
                facts[key] for key in ("settings", "seconds", "steps")
            )
            self.curve = [(minutes, int(steps), score) for minutes, steps, score in saved["curve"]]
            self.state = [saved[f"state_{i}"] for i in range(facts["arrays"])]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if not self.is_saved:  # The folder was empty. Half a first save would only block it.
            for path in self.folder.iterdir():
                shutil.rmtree(path) if path.is_dir() else path.unlink()
        os.close(self.lock)

    def train(
        self, learner: Learner, step: Callable[[], None], save_model: Callable[[Path], None]
    ) -> None:
        """Call `step` until the plan is done or a signal comes, and save on the way."""
        if self.state:
            learner.restore(self.state)
        with self._stopping_gently():
            start, next_save, gap = time.monotonic() - self.seconds, 0.0, FIRST_SAVE_SECONDS
            while self.progress() < 1 and not self.interrupted:
                if self.seconds >= next_save:
                    self.save(learner, save_model)
                    next_save, gap = self.seconds + gap, min(2 * gap, SAVE_SECONDS)
                step()
                self.seconds = time.monotonic() - start
            self.save(learner, save_model)
        if self.interrupted:
            raise KeyboardInterrupt

    @contextlib.contextmanager
    def _stopping_gently(self) -> Iterator[None]:
        def interrupt(*_: object) -> None:
            self.interrupted = True

        numbers = [signal.SIGINT, signal.SIGTERM]
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # As it is under nohup.
            numbers.append(signal.SIGHUP)
        handlers = {number: signal.signal(number, interrupt) for number in numbers}
        try:
            yield
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)

    def progress(self) -> float:
        """Return the share of the plan that is done, from 0 to 1."""
        minutes, steps = self.settings["minutes"], self.settings["steps"]
        return float(min(1.0, self.steps / steps if steps else self.seconds / 60 / minutes))

    def record(self, rewards: Array, game_over: Array, playing: Array | bool = True) -> None:
        """Add a step of each game that is `playing` to its score, and log the finished games."""
        if len(self.scores) != len(rewards):
            self.scores = np.zeros(len(rewards))
        self.steps += int(np.broadcast_to(playing, len(rewards)).sum())
        self.scores += rewards * playing
        finished = game_over & playing
        self.curve += [(self.seconds / 60, self.steps, score) for score in self.scores[finished]]
        self.scores[finished] = 0

    def save(self, learner: Learner, save_model: Callable[[Path], None]) -> None:
        state = {f"state_{i}": array for i, array in enumerate(learner.state())}
        facts = {"format": STATE_FORMAT, "settings": self.settings, "arrays": len(state)}
        facts |= {"seconds": self.seconds, "steps": self.steps}
        # One file holds all that `--resume` reads, so its parts always belong together.
        write_arrays(self.folder / STATE_FILE, facts=json.dumps(facts), curve=self.curve, **state)
        save_model(self.folder)
        rows = [f"{minutes:.2f},{steps},{score:g}\n" for minutes, steps, score in self.curve]
        for name, content in (
            ("settings.json", (json.dumps(self.settings, indent=2) + "\n").encode()),
            ("curve.csv", "".join(["minutes,steps,score\n", *rows]).encode()),
            ("curve.png", draw_curves({f"mean of the last {SMOOTHING_GAMES}": self.shown_curve()})),
        ):
            write_atomically(self.folder / name, content)
        self.is_saved = True
        with contextlib.suppress(OSError):  # The terminal may be gone.
            print(self.status(), file=sys.stderr, flush=True)

    def shown_curve(self) -> list[tuple[float, int, float]]:
        """Return the finished games or, until there is one, those in play."""
        return self.curve or [(self.seconds / 60, self.steps, score) for score in self.scores]

    def status(self) -> str:
        line = f"{self.progress():4.0%}  {self.seconds / 60:5.1f} min  {self.steps:,} steps"
        if scores := [score for _, _, score in self.shown_curve()[-SMOOTHING_GAMES:]]:
            games = f"the last {len(scores)} games" if self.curve else "the games in play"
            line += f"  mean of {games} {statistics.mean(scores):.1f}"
        return line


def draw_curves(curves: Mapping[str, Sequence[tuple[float, int, float]]]) -> bytes:
    """Return a PNG of each run's training games, and their running mean."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 2.8), layout="constrained")
    axes = figure.subplots()
    axes.set(xlabel="millions of steps", ylabel="score in training")
    for label, curve in curves.items():
        if curve:
            minutes, steps, scores = np.array(curve).T
            windows = (scores[max(0, i - SMOOTHING_GAMES) : i] for i in range(1, len(curve) + 1))
            label = f"{label} ({minutes[-1]:.0f} min)".replace("$", r"\$")
            (line,) = axes.plot(steps / 1e6, list(map(np.mean, windows)), label=" " + label)
            axes.plot(steps / 1e6, scores, ".", markersize=2, alpha=0.25, color=line.get_color())
            axes.legend(frameon=False)
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=110)
    return png.getvalue()


# -------------------------------------------------------------------------- Playing

# A game yields each step's action, unclipped reward and colour screen.
Game = Iterator[tuple[int, float, Array]]


def emulator(game: str, seed: int, sticky: float) -> ale_py.ALEInterface:
    ale = ale_py.ALEInterface()
    ale.setInt("random_seed", seed)
    ale.setFloat("repeat_action_probability", sticky)
    ale.setInt("max_num_frames_per_episode", MAX_FRAMES)
    ale.loadROM(str(roms.get_rom_path(game)))
    return ale


def play_games(new_game: Callable[[int], Game], args: argparse.Namespace) -> None:
    """Print the score of each `new_game(seed)`, their spread, and last their mean alone."""
    if args.gif and args.gif.exists():
        raise UserError(f"{args.gif} exists: choose a new name for the GIF")
    if args.gif:
        args.gif.parent.mkdir(parents=True, exist_ok=True)
    scores, distinct = [], set()
    for number in range(args.games or 10):
        actions, score, film = [], 0.0, []
        for action, reward, screen in new_game(args.seed + number):
            actions.append(action)
            score += reward
            if args.gif and number == 0 and len(actions) <= MAX_GIF_STEPS:
                film.append(Image.fromarray(screen).quantize(method=Image.Quantize.FASTOCTREE))
        scores.append(score)
        distinct.add(bytes(actions[len(actions) // 2 :]))  # Games can begin apart and then merge.
        print(f"game {number + 1}: {score:g} in {len(actions):,} steps", flush=True)
        if film:
            gif = io.BytesIO()
            film[0].save(gif, "GIF", append_images=film[1:], duration=GIF_STEP_MILLISECONDS, loop=0)
            write_atomically(args.gif, gif.getvalue())
    if len(scores) > 1:
        low, high = mean_interval(scores)
        print(f"{len(distinct)} distinct games, from {min(scores):g} to {max(scores):g}")
        print(f"sd {statistics.stdev(scores):.1f}, 95% interval {low:.1f} to {high:.1f}; mean:")
    print(round(statistics.mean(scores), 2), flush=True)


def mean_interval(scores: Sequence[float]) -> tuple[float, float]:
    """Return Student's 95% interval for the mean of two or more scores."""
    from scipy.special import stdtrit

    margin = stdtrit(len(scores) - 1, 0.975) * statistics.stdev(scores) / len(scores) ** 0.5
    return statistics.mean(scores) - margin, statistics.mean(scores) + margin
