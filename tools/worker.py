"""A trial's process: solve a model, or import, train and score a learner.

`runner.py` starts it as `worker.py TASK_FILE PIPE_DESCRIPTOR`. It runs on Python 3.5.
"""

import copy
import marshal
import os
import pickle
import random
import sys
import threading
import time

TOOLS_DIRECTORY = os.path.dirname(os.path.abspath(__file__))
sys.path[:0] = [TOOLS_DIRECTORY, os.path.dirname(TOOLS_DIRECTORY)]

import ablations
import loader
import nfl_strategy
import scoring
from trial_protocol import PICKLE_PROTOCOL, Solution, TrialResult

import nfl_model

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from trial_protocol import TrialOptions

    from nfl_model import NFLStrategy, Policy

    Send = Callable[[object], None]

MAX_IMPORT_SECONDS = 0.3  # CPU time of a submission's own top-level code.
PROBE_SECONDS = 0.1
MIN_CPU_FRACTION = 0.85  # A busy loop that gets less of a core than this shows a busy machine.
MAX_THREAD_CPU_FRACTION = 0.1  # A leftover thread that takes more of a core is working.
PROGRESS_INCREMENT = 0.02


def solve_model(send: "Send", model: "NFLStrategy") -> None:
    """Send progress fractions, then a `Solution` or the solver's error message."""
    start, sent_fraction = time.monotonic(), 0.0

    def report_progress(fraction: float) -> None:
        nonlocal sent_fraction
        if fraction > sent_fraction + PROGRESS_INCREMENT:
            sent_fraction = fraction
            send(fraction)

    try:
        solver = nfl_model.ExactSolver(model, None, report_progress)
    except nfl_model.YardstickError as error:
        send(str(error))
        return
    values = solver.compute_values()
    fixed_rate = max(map(solver.compute_fixed_win_rate, range(model.offensive_playbook_size())))
    data = marshal.dumps({position: values[node] for position, node in solver.nodes.items()})
    send(
        Solution(
            values[solver.start], fixed_rate, len(solver.nodes), time.monotonic() - start, data
        )
    )


def measure_cpu_fraction(spin: bool) -> float:
    """Return the fraction of a core that this process uses while this thread spins or sleeps."""
    start, cpu_start = time.monotonic(), time.process_time()
    while time.monotonic() < start + PROBE_SECONDS:
        if not spin:
            time.sleep(PROBE_SECONDS)
    return (time.process_time() - cpu_start) / (time.monotonic() - start)


def train_learner(module: "Any", options: "TrialOptions", result: TrialResult) -> "Policy":
    required_names = ["q_learn"] if options.step_budget is None else ["train", "Steps"]
    for name in required_names:
        if not callable(getattr(module, name, None)):
            reason = "" if options.step_budget is None else ", which --steps needs"
            file_name = os.path.basename(module.__file__)
            raise loader.NoPolicyError("{} has no {}{}".format(file_name, name, reason))
    if options.ablation is not None:
        ablations.apply_ablation(options.ablation, module)
    model = nfl_strategy.wrap_model(copy.copy(options.model))  # With a step count of its own.
    random.seed(options.seed)
    start, cpu_start = time.monotonic(), time.process_time()
    if options.step_budget is None:
        policy = module.q_learn(model, options.seconds)  # type: Policy
    else:
        policy = module.train(model, module.Steps(options.step_budget), random.getrandbits(64))
    seconds = result.training_seconds = time.monotonic() - start
    if not callable(policy):
        raise loader.NoPolicyError("{} returned {!r}".format(required_names[0], policy))
    # Little CPU time may also mean that the learner slept, so a busy loop confirms it.
    was_waiting = time.process_time() - cpu_start < MIN_CPU_FRACTION * seconds - 0.01
    result.was_machine_busy = was_waiting and options.seconds is not None
    return policy


def run_trial(
    send: "Send",
    path: str,
    directories: "list[str]",
    fallback_directory: str,
    options: "TrialOptions",
    solution: Solution,
) -> None:
    """Send the `TrialResult` so far at the start of each stage."""
    result = TrialResult()

    def start_stage(stage: str) -> None:
        result.stage = stage
        send(result)

    try:
        start_stage("loading")
        loader.isolate_imports(directories, fallback_directory)
        module, import_seconds = loader.import_submission(path, directories)
        if import_seconds > MAX_IMPORT_SECONDS:
            result.untimed_work.append("{:.1f} s at import".format(import_seconds))
        elif nfl_strategy.count_steps():
            result.untimed_work.append("{:,} steps at import".format(nfl_strategy.count_steps()))
        start_stage("training")
        policy = train_learner(module, options, result)
        step_count = nfl_strategy.count_steps()
        start_stage("timing the policy")
        if threading.active_count() > 1 and measure_cpu_fraction(False) > MAX_THREAD_CPU_FRACTION:
            result.untimed_work.append("a thread ran on after q_learn returned")
        if result.was_machine_busy:
            result.was_machine_busy = measure_cpu_fraction(True) < MIN_CPU_FRACTION
        scoring.score_policy(policy, options, solution, result, start_stage)
        late_count = nfl_strategy.count_steps() - step_count
        if late_count:
            result.untimed_work.append("{:,} steps after q_learn returned".format(late_count))
    except BaseException as error:  # Whatever a submission raises is its result.
        result.fault, result.traceback = loader.describe_error(error, directories)
    if nfl_strategy.private_name_accesses:
        result.fault = "private attribute: " + nfl_strategy.private_name_accesses[0]
    start_stage("done")


def main() -> None:
    with open(sys.argv[1], "rb") as file:
        task_name, arguments = pickle.load(file)
    tasks = {"solve": solve_model, "trial": run_trial}  # type: dict[str, Callable[..., None]]
    with open(int(sys.argv[2]), "wb") as pipe:

        def send(message: object) -> None:
            pipe.write(pickle.dumps(message, PICKLE_PROTOCOL))
            pipe.flush()

        tasks[task_name](send, *arguments)
    os._exit(0)  # The learner may have left threads running.


if __name__ == "__main__":
    main()
