"""Time and score a trained policy. It runs in the worker, so on Python 3.5."""

import functools
import marshal
import random
import time

import regret

import nfl_model

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from trial_protocol import Solution, TrialOptions, TrialResult

    from nfl_model import ExactSolver, NFLStrategy, Policy, Position

EXACT_SECONDS = 8  # A policy that needs longer to answer at every position is simulated.
SIMULATION_SECONDS = 5
SIMULATION_GAME_COUNT = 250000
MAX_FIRST_CALL_SECONDS = 0.3  # Far above any pause of PyPy's compiler or collector.
SUSPECT_COUNTS = 2000, 100, 5  # The slowest positions kept after each screening pass.
CALLS_PER_PASS = 200
RANDOM_POLICY, STATEFUL_POLICY = "random policy", "policy with memory"
TOO_SLOW = "too slow for an exact score"


class ScoringTimeout(Exception):
    """The policy is slower at its other positions than at the sampled ones."""


def add_play_check(policy: "Policy", play_count: int) -> "Policy":
    def call_checked(position: "Position") -> int:
        play = policy(position)
        if not (hasattr(play, "__index__") and 0 <= play < play_count):
            raise nfl_model.IllegalPlayError("{!r} at {}".format(play, position))
        return int(play)

    return call_checked


def sample_first_calls(
    model: "NFLStrategy", policy: "Policy", result: "TrialResult"
) -> "list[tuple[Position, int]]":
    """Return the decisions of the first games, and record a call that does deferred training."""
    call_seconds = []

    def call_timed(position: "Position") -> int:
        start = nfl_model.get_cpu_time()
        play = policy(position)
        call_seconds.append(nfl_model.get_cpu_time() - start)
        return play

    decisions = nfl_model.sample_decisions(model, call_timed)
    if max(call_seconds) > MAX_FIRST_CALL_SECONDS:
        result.untimed_work.append("{:.1f} s in one call of the policy".format(max(call_seconds)))
    return decisions


def is_consistent(policy: "Policy", decisions: "Sequence[tuple[Position, int]]") -> bool:
    """Return whether `policy` repeats its decisions when they are queried in reverse order."""
    try:
        return all(policy(position) == play for position, play in reversed(decisions))
    except Exception:  # It did not raise at the same position before.
        return False


def classify_inconsistency(policy: "Policy", positions: "Sequence[Position]") -> str:
    state = random.getstate()
    changed_count = 0
    for position in positions:
        if not is_consistent(policy, [(position, policy(position))]):
            changed_count += 1
    is_random = random.getstate() != state or changed_count > len(positions) / 20
    return RANDOM_POLICY if is_random else STATEFUL_POLICY


def build_graph(model: "NFLStrategy", policy: "Policy", timeout: float) -> "ExactSolver":
    deadline = time.monotonic() + timeout

    def check_deadline(fraction: float) -> None:
        if time.monotonic() > deadline:
            raise ScoringTimeout

    return nfl_model.ExactSolver(model, policy, check_deadline)


def simulate_policy(model: "NFLStrategy", policy: "Policy", result: "TrialResult") -> None:
    win_count, game_count, deadline = 0.0, 0, time.monotonic() + SIMULATION_SECONDS
    while game_count < SIMULATION_GAME_COUNT and time.monotonic() < deadline:
        win_count += model.simulate(policy, 1)
        game_count += 1
    result.win_rate, result.simulated_game_count = win_count / game_count, game_count


def find_slowest_position(
    policy: "Policy", positions: "Sequence[Position]"
) -> "tuple[float, Position]":
    """Return the slowest position's warm CPU microseconds, and that position.

    Single calls screen the positions. A pause seldom hits the same one twice, so each
    keeps its minimum. Only the last few suspects are measured properly.
    """
    suspects = [(float("inf"), position) for position in positions]
    for count in SUSPECT_COUNTS:
        for index, (min_seconds, position) in enumerate(suspects):
            start = time.perf_counter()
            policy(position)
            suspects[index] = min(min_seconds, time.perf_counter() - start), position
        suspects = sorted(suspects, key=lambda suspect: -suspect[0])[:count]
    slowest = 0.0, suspects[0][1]
    for seconds, position in suspects:
        call_count = max(1, min(CALLS_PER_PASS, int(0.02 / (seconds + 1e-9))))
        slowest = max(
            slowest, (nfl_model.measure_latency(policy, [position] * call_count), position)
        )
        if slowest[0] > nfl_model.LATENCY_LIMIT_MICROSECONDS:
            break
    return slowest


def score_policy(
    unchecked_policy: "Policy",
    options: "TrialOptions",
    solution: "Solution",
    result: "TrialResult",
    start_stage: "Callable[[str], None]",
) -> None:
    """Fill in the latencies, the win rate and any review. Each `start_stage` resets the timeout."""
    model, timeout = options.model, EXACT_SECONDS + 2 * solution.seconds
    policy = add_play_check(unchecked_policy, model.offensive_playbook_size())
    start_stage("timing the policy")
    decisions = sample_first_calls(model, policy, result)
    positions = [position for position, _ in decisions]
    microseconds = result.mean_microseconds = nfl_model.measure_latency(unchecked_policy, positions)
    start_stage("scoring")
    graph = None
    is_slow = 2 * solution.position_count * microseconds > 1e6 * EXACT_SECONDS  # Two queries each.
    try:
        if is_slow:
            raise ScoringTimeout
        if not is_consistent(policy, decisions):
            raise nfl_model.InconsistentPolicyError
        graph = build_graph(model, policy, timeout)
        result.win_rate = graph.compute_best_win_rate()
    except ScoringTimeout:
        result.simulation_reason = TOO_SLOW
    except nfl_model.InconsistentPolicyError:
        result.simulation_reason = classify_inconsistency(policy, positions)
    start_stage("scoring")
    if graph is None:
        simulate_policy(model, policy, result)
    if result.simulation_reason in ("", RANDOM_POLICY):
        start_stage("scoring")
        slowest = find_slowest_position(
            unchecked_policy, graph.positions[2:] if graph else positions
        )
        result.slowest_microseconds, result.slowest_position = slowest
    if options.review_mistakes and result.simulation_reason != TOO_SLOW:
        start_stage("scoring")
        add_review(policy, graph, options, solution, result)


def add_review(
    policy: "Policy",
    graph: "ExactSolver | None",
    options: "TrialOptions",
    solution: "Solution",
    result: "TrialResult",
) -> None:
    first_answer = functools.lru_cache(maxsize=None)(policy)
    try:
        graph = graph or build_graph(options.model, first_answer, EXACT_SECONDS)
    except Exception:  # Asking for a review must not change the grade.
        return
    values = marshal.loads(solution.values)
    random.seed(options.seed)  # The number of draws so far depends on timing.
    result.review = regret.review_policy(graph, values)
    if options.review_first_downs:
        result.review.first_downs.extend(
            regret.list_first_downs(options.model, values, first_answer)
        )
