"""Run trials in new processes, and enforce their timeouts and memory limit."""

import contextlib
import os
import pickle
import random
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import IO, NamedTuple, Self

import cli
import processes
from archives import SubmissionError
from cli import UserError
from submissions import Submission
from trial_protocol import PICKLE_PROTOCOL, Solution, TrialOptions, TrialResult

from nfl_model import NFLStrategy, YardstickError

WORKER_PATH = cli.TOOLS_DIRECTORY / "worker.py"
MAX_MEGABYTES = 2000
TRAINING_GRACE_SECONDS = 5  # Training times out after twice its limit plus this.
STEP_TIMEOUT_SECONDS = 0.001  # With a step budget, the limit is taken to be this much per step.
STAGE_TIMEOUT_SECONDS = 15  # Other stages time out after this plus 3 * solution.seconds.
POLL_INTERVAL_SECONDS = 0.05
BUSY_WARNING = (
    "warning: the machine was too busy for the time limits to be fair; "
    "lower --jobs or stop other programs, and run again"
)


class Trial(NamedTuple):
    submission: Submission
    options: TrialOptions


def generate_seeds(seed: int | None, run_count: int) -> list[int]:
    """Return a seed for each run: the same ones as the driver's for its `--seed`."""
    generator = random.Random(seed)
    return [generator.getrandbits(64) for _ in range(run_count)]


class Worker:
    """A running `worker.py`, and the latest message from it."""

    def __init__(self, process: subprocess.Popen[bytes], pipe: IO[bytes]) -> None:
        self.process = process
        self.latest_message: object = None
        self.reader = threading.Thread(target=self._read_messages, args=(pipe,), daemon=True)
        self.reader.start()

    def _read_messages(self, pipe: IO[bytes]) -> None:
        with pipe, contextlib.suppress(EOFError, pickle.UnpicklingError):
            while True:
                self.latest_message = pickle.load(pipe)

    def wait_for_exit(self, timeout: float | None) -> bool:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(timeout)
        return self.process.returncode is not None


class Watchdog:
    """Checks one trial's stage timeouts and memory."""

    def __init__(self, options: TrialOptions, solution: Solution) -> None:
        limit = options.seconds or (options.step_budget or 0) * STEP_TIMEOUT_SECONDS
        self.training_timeout = 2 * limit + TRAINING_GRACE_SECONDS
        self.stage_timeout = STAGE_TIMEOUT_SECONDS + 3 * solution.seconds
        self.result, self.stage_start = TrialResult(), time.monotonic()
        self.training_megabytes = 0.0

    def find_fault(self, worker: Worker) -> str:
        """Return why the worker must be stopped, or an empty string."""
        message = worker.latest_message
        if isinstance(message, TrialResult) and message is not self.result:
            self.result, self.stage_start = message, time.monotonic()
        stage, megabytes = self.result.stage, processes.get_peak_megabytes(worker.process.pid)
        if stage == "training":
            self.training_megabytes = max(self.training_megabytes, megabytes)
        # Scoring includes the solver's memory, so it gets twice as much.
        max_megabytes = MAX_MEGABYTES * (2 if stage in ("scoring", "done") else 1)
        if megabytes > max_megabytes:
            return f"too much memory: over {max_megabytes:,} MB while {stage}"
        timeout = self.training_timeout if stage == "training" else self.stage_timeout
        if time.monotonic() - self.stage_start > timeout:
            return f"hang: stopped after {timeout:.0f} s of {stage}"
        return ""


class TrialRunner:
    """Runs trials under one interpreter, and solves each model once. Use it in a `with`."""

    def __init__(self, python: str) -> None:
        executable = shutil.which(python)
        if executable is None:
            raise UserError(f"--python {python}: not found; install it, or try --python python3")
        self.python = os.path.abspath(executable)
        self.solutions: dict[NFLStrategy, Solution] = {}
        self.cancelled = threading.Event()
        self.was_machine_busy = False

    def __enter__(self) -> Self:
        for number in signal.SIGTERM, signal.SIGHUP:  # These keep the finished rows, like Ctrl-C.
            if signal.getsignal(number) is signal.SIG_DFL:
                signal.signal(number, signal.default_int_handler)
        self.directory = Path(tempfile.mkdtemp(prefix="qfl-")).resolve()
        self.reaper = processes.Reaper(self.directory)
        return self

    def __exit__(self, *exception: object) -> None:
        self.reaper.close()
        if self.was_machine_busy:
            cli.print_status(BUSY_WARNING)

    @contextlib.contextmanager
    def _start_worker(
        self, task: str, arguments: Sequence[object], directory: Path, working_directory: Path
    ) -> Iterator[Worker]:
        """Yield a worker. Afterwards it and its descendants are dead, and its messages read."""
        task_path, marker = directory / "task.pickle", os.path.join(directory, "")
        with cli.name_file_in_errors(task_path):
            task_path.write_bytes(pickle.dumps((task, arguments), PICKLE_PROTOCOL))
        read_descriptor, write_descriptor = os.pipe()
        pipe = open(read_descriptor, "rb")
        with open(write_descriptor, "wb"):
            process = subprocess.Popen(
                [self.python, "-B", WORKER_PATH, task_path, str(write_descriptor)],
                cwd=working_directory,
                env=os.environ
                | {
                    processes.MARKER_VARIABLE: marker,
                    "PYTHONIOENCODING": "utf-8:backslashreplace",
                    "PYTHONHASHSEED": "0",  # Set order must repeat for a seeded run to repeat.
                },
                pass_fds=[write_descriptor],
                start_new_session=True,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=None if task == "solve" else subprocess.DEVNULL,
            )
        self.reaper.toggle_group(process.pid)
        worker = Worker(process, pipe)
        try:
            yield worker
        finally:
            processes.kill_descendants({process.pid}, marker)
            process.wait()
            self.reaper.toggle_group(process.pid)
            worker.reader.join(TRAINING_GRACE_SECONDS)  # On macOS a survivor may hold the pipe.

    def solve_model(self, model: NFLStrategy) -> Solution:
        if model not in self.solutions:
            directory = Path(tempfile.mkdtemp(dir=self.directory))
            with self._start_worker("solve", [model], directory, directory) as worker:

                def get_fraction() -> float:
                    message = worker.latest_message
                    return message if isinstance(message, float) else 0.0

                with cli.show_progress("solving", get_fraction):
                    worker.wait_for_exit(None)
            match worker.latest_message:
                case Solution() as solution:
                    self.solutions[model] = solution
                case str(message):
                    raise YardstickError(message)
                case _:
                    code = worker.process.returncode
                    raise UserError(f"--python {self.python}: the solver exited with code {code}")
        return self.solutions[model]

    def run_trial(self, trial: Trial) -> TrialResult:
        """Train and score a private copy of the submission."""
        with tempfile.TemporaryDirectory(dir=self.directory, ignore_cleanup_errors=True) as name:
            try:
                result = self._supervise_trial(trial, Path(name))
            except SubmissionError as error:
                result = TrialResult()
                result.fault = f"no policy: {error}"
        if result.fault:
            result.win_rate = result.review = None
        self.was_machine_busy |= result.was_machine_busy
        return result

    def _supervise_trial(self, trial: Trial, directory: Path) -> TrialResult:
        path = trial.submission.unpack(directory / "submission")
        original = trial.submission.import_directory
        import_directories = [str(entry) for entry in (path.parent, original) if entry]
        # The starter kit's files are importable, and the reference learners use `qfl`.
        fallback = directory / "kit"
        fallback.mkdir()
        for name in cli.KIT_FILE_NAMES + (("qfl.py",) if original == cli.TOOLS_DIRECTORY else ()):
            with cli.name_file_in_errors(fallback / name):
                shutil.copyfile(cli.PROJECT_DIRECTORY / name, fallback / name)
        solution = self.solve_model(trial.options.model)
        if not trial.options.review_mistakes:
            solution = solution._replace(values=b"")
        arguments = str(path), import_directories, str(fallback), trial.options, solution
        watchdog, fault = Watchdog(trial.options, solution), ""
        with self._start_worker("trial", arguments, directory, path.parent) as worker:
            while not fault and not worker.wait_for_exit(POLL_INTERVAL_SECONDS):
                fault = "interrupted" if self.cancelled.is_set() else watchdog.find_fault(worker)
        message, code = worker.latest_message, worker.process.returncode
        result = message if isinstance(message, TrialResult) else TrialResult()
        if result.stage != "done":
            result.fault = fault or f"exit: {'signal' if code < 0 else 'code'} {abs(code)}"
        result.training_megabytes = watchdog.training_megabytes
        return result

    def run_trials(
        self,
        trials: Sequence[Trial],
        max_workers: int,
        on_result: Callable[[int, TrialResult], object] = lambda index, result: None,
    ) -> list[TrialResult]:
        """Return the results in order. `on_result` gets each one's index as soon as it ends."""
        for trial in trials:
            self.solve_model(trial.options.model)
        pool = ThreadPoolExecutor(max_workers)
        try:
            indices = {pool.submit(self.run_trial, trial): i for i, trial in enumerate(trials)}
            for future in as_completed(indices):
                on_result(indices[future], future.result())
            return [future.result() for future in indices]
        finally:
            self.cancelled.set()
            pool.shutdown(cancel_futures=True)
            self.cancelled.clear()

    def compute_regret(self, trial: Trial, result: TrialResult) -> float:
        """Return a trial's regret, or raise its fault."""
        if result.win_rate is None:
            raise UserError(f"{trial.submission.name}: {result.fault}")
        return max(0.0, self.solve_model(trial.options.model).best_win_rate - result.win_rate)
