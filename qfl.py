"""Q-learning for NFL strategy: `q_learn(model, limit)` returns a policy.

A state S is a position: (yards to score, downs left, yards to a first down, ticks left).
An action A is a play, and a step is one call of `model.result`. The reward R is 1 for a win,
so Q(S, A) = w . x(S, A) is a win probability. Episodes are epsilon-greedy, and SGD fits w:
    w += step_size * (R + max Q(S', .) - Q(S, A)) * x(S, A)
"""

import math
import numbers
import operator
import random
import sys
import time

TYPE_CHECKING = False  # The annotations need a newer Python than the code does.
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any as Model  # Any object with the assignment's public methods.

    Position = tuple[int, int, int, int]
    Weights = dict[tuple[object, ...], "Tile"]  # A key is (tiling name, *tile coordinates).
    Rows = list[list[float]]  # A row for each active tile; a column for each play, then SHARED.
    Batch = tuple[float, int, Position]  # The sum of the steps' targets, their count, the last S'.

EPSILON = 0.27  # The probability that an episode takes a random play.
INITIAL_Q = 0.8  # Optimistic, so that episodes explore unvisited positions.
BATCH_SCALE = 0.3  # A full batch has BATCH_SCALE * step_count**BATCH_EXPONENT steps,
BATCH_EXPONENT = 0.4  # since later updates must resolve smaller gaps between plays.
HALF_BATCH_GAP = 1.5  # A gap of this many standard deviations halves the batch.
VARIANCE_FLOOR = 0.04  # One step's target is assumed to have variance Q * (1 - Q) plus this.
TARGET_REFRESH_FACTOR = 1.33  # Cached targets expire when step_count has grown by this factor.
STALL_LIMIT = 100  # A play that stalls this many times in a row is excluded.

MAX_POSITIONS = 200000  # Bounds the number of tiles and of cached targets, and so memory.
MAX_EMPTY_EPISODES = 10000  # Training stops after this many terminal starts in a row.
DEADLINE_MARGIN = 0.03, 0.015  # Reserved for a pause: a fraction of the limit, or these seconds.
# By default PyPy spends most of a short limit compiling long traces. Short ones compile quickly.
JIT_EAGER = "trace_limit=1600,threshold=300,function_threshold=300,trace_eagerness=60"
JIT_LAZY = "inlining=0,threshold=3000,function_threshold=9000,trace_eagerness=1000"
SHARED = -1  # The column of the weight that counts for every play.


# ------------------------------------------------------------------------- Features
def extract_features(position: "Position") -> "list[tuple[tuple[object, ...], float, float]]":
    """Return each tiling's active tile, and the prior variances of its shared and play weights."""
    yards, downs, distance, ticks = position
    # Both ratios are squashed into a fixed range, so that they fit any field and clock.
    pace = 48 * yards // (abs(yards) + 2 * abs(ticks) + 1)  # yards per tick
    need = 6 * distance // (abs(distance) + 4 * abs(downs) + 1)  # distance per down
    return [
        (("bias",), 0.22, 0.014),
        (("coarse pace", (pace + 4) // 8), 0.07, 0.0045),
        (("pace", pace), 0.013, 0.00018),
        (("pace, need", pace // 12, need), 0.03, 0.005),
        (("yards", yards // 8), 0.002, 0.001),
        (("downs, distance", downs, distance), 0.004, 0.004),
        (("pace, downs, distance", pace // 4, downs, distance), 0.0004, 0.0007),
        (("end game", min(yards, 40), min(ticks, 6)), 0.004, 0.004),
        (("yards, ticks", yards, ticks), 0.002, 0.00011),
        (("coarse position", yards // 8, downs, distance // 3, ticks // 3), 0.003, 0.0005),
        (("position", yards, downs, distance, ticks), 0.00006, 0.000015),
    ]


# --------------------------------------------------------------------- The linear Q
class Tile:
    """One feature's row of weights, and the play that was greedy at its latest visit."""

    def __init__(self, play_count: int) -> None:
        self.row, self.greedy_play = [0.0] * (play_count + 1), 0


def sum_column(rows: "Rows", column: int) -> float:
    """Return a dot product with the features, which are 1 at the active tiles and 0 elsewhere."""
    total = 0.0
    for row in rows:
        total += row[column]
    return total


def compute_q(rows: "Rows", play: int) -> float:
    q_value = INITIAL_Q + sum_column(rows, SHARED) + sum_column(rows, play)
    return 0.0 if q_value < 0 else 1.0 if q_value > 1 else q_value


def find_greedy_play(weights: "Weights", position: "Position") -> "tuple[int, Rows]":
    """Return the best of the active tiles' greedy plays, and those tiles' rows."""
    rows, candidates = [], set()  # Few candidates, however large the playbook is.
    for key, _, _ in extract_features(position):
        tile = weights.get(key)
        if tile is not None:
            rows.append(tile.row)
            candidates.add(tile.greedy_play)
    return max(candidates, key=lambda play: sum_column(rows, play), default=0), rows


def update_weights(rows: "Rows", variances: "Rows", play: int, target: float, noise: float) -> None:
    """Take an SGD step toward a `target` of variance `noise`, with a Kalman filter's step sizes."""
    error = target - compute_q(rows, play)
    total_variance = noise + sum_column(variances, play) + sum_column(variances, SHARED)
    for column in play, SHARED:
        for i in range(len(rows)):
            step_size = variances[i][column] / total_variance
            rows[i][column] += step_size * error
            variances[i][column] *= 1 - step_size


# ---------------------------------------------------------------- The training loop
class Steps:
    """A budget of `limit` steps."""

    def __init__(self, limit: float) -> None:
        if type(limit) is bool or not issubclass(type(limit), numbers.Real):
            raise TypeError("limit must be a number, not {!r}".format(limit))
        if not 0 <= limit < math.inf:
            raise ValueError("limit must be finite and at least 0, not {}".format(limit))
        self.limit, self.start_time = float(limit), time.monotonic()
        self.step_count = self.allowed_count = 0

    def consume_step(self) -> bool:
        if self.step_count == self.allowed_count:
            self.allowed_count += self.count_remaining_steps()
        is_allowed = self.step_count < self.allowed_count
        self.step_count += is_allowed
        return is_allowed

    def count_remaining_steps(self) -> int:
        return int(self.limit) - self.step_count


class Deadline(Steps):
    """A budget of `limit` seconds. Each further step may take the mean, or half of the margin."""

    def count_remaining_steps(self) -> int:
        margin = min(max(DEADLINE_MARGIN[0] * self.limit, DEADLINE_MARGIN[1]), self.limit / 2)
        elapsed, count = time.monotonic() - self.start_time, self.step_count or 1
        remaining, step_seconds = self.limit - margin - elapsed, max(elapsed / count, margin / 2)
        return min(count, int(remaining / step_seconds) or 1) if remaining > elapsed / count else 0


class Learner:
    def __init__(self, model: "Model", budget: Steps, seed: "int | None") -> None:
        self.model, self.budget, self.rng = model, budget, random.Random(seed)
        self.plays = list(range(model.offensive_playbook_size()))  # Less those that stall.
        self.play_count, self.next_refresh = len(self.plays), 0.0
        self.weights = {}  # type: Weights
        self.variances = {}  # type: dict[Tile, list[float]]
        self.targets = {}  # type: dict[int, float]  # A cache, like a target network.

    def visit_position(self, position: "Position") -> "Position":
        """Update the greedy play, and the runner-up or a random one. Return the next position."""
        if self.budget.step_count >= self.next_refresh or len(self.targets) >= MAX_POSITIONS:
            self.targets, self.next_refresh = {}, TARGET_REFRESH_FACTOR * self.budget.step_count
        tiles = self.activate_tiles(position)
        rows, variances = [tile.row for tile in tiles], [self.variances[tile] for tile in tiles]
        ranking = sorted(self.plays, key=lambda play: -sum_column(rows, play))  # Best first.
        explore = self.rng.random() < EPSILON
        greedy, other = ranking[0], self.rng.choice(ranking) if explore else ranking[:2][-1]
        for tile in tiles:
            tile.greedy_play = greedy
        q_value = compute_q(rows, greedy)
        noise = q_value * (1 - q_value) + VARIANCE_FLOOR
        gap = (sum_column(rows, greedy) - sum_column(rows, other)) / HALF_BATCH_GAP
        gap_variance = noise * (sum_column(variances, greedy) + sum_column(variances, other))
        size = BATCH_SCALE * self.budget.step_count**BATCH_EXPONENT / (1 + gap * gap / gap_variance)
        successors = {}
        for play in other, greedy:
            target_sum, count, successors[play] = self.sample_batch(position, play, size)
            if count:
                update_weights(rows, variances, play, target_sum / count, noise / count)
                self.exclude_if_stalling(position, play, successors[play])
        self.targets[self.encode_position(position)] = compute_q(rows, greedy)
        return successors[other if explore else greedy]

    def activate_tiles(self, position: "Position") -> "list[Tile]":
        tiles = []
        for key, shared_variance, play_variance in extract_features(position):
            tile = self.weights.get(key)
            if tile is None and len(self.weights) * (1 + self.play_count / 20) < MAX_POSITIONS:
                tile = self.weights[key] = Tile(self.play_count)
                self.variances[tile] = [play_variance] * self.play_count + [shared_variance]
            if tile is not None:
                tiles.append(tile)
        return tiles

    def sample_batch(self, position: "Position", play: int, size: float) -> "Batch":
        total, count, successor = 0.0, 0, position
        while count <= size and self.budget.consume_step():
            successor = self.model.result(position, play)[0]
            key = self.encode_position(successor)
            target = self.targets.get(key, -1.0)
            if target < 0:
                target = self.targets[key] = self.compute_target(successor)
            total, count = total + target, count + 1
        return total, count, successor

    def encode_position(self, position: "Position") -> int:  # PyPy hashes tuples slowly.
        return ((position[0] * 4099 + position[1]) * 4099 + position[2]) * 4099 + position[3]

    def compute_target(self, successor: "Position") -> float:
        """Return R + max Q(S', .). Only a terminal position has a reward, and it has no Q."""
        if self.model.game_over(successor):
            return 1.0 if self.model.win(successor) else 0.0
        play, rows = find_greedy_play(self.weights, successor)
        return compute_q(rows, play)

    def exclude_if_stalling(self, position: "Position", play: int, successor: "Position") -> None:
        """Exclude a play that never reduces a field of `position`: a game could last forever."""
        for _ in range(STALL_LIMIT):
            has_progress = successor[3] < position[3] or any(map(operator.lt, successor, position))
            if has_progress or self.model.game_over(successor) or not self.budget.consume_step():
                return
            successor = self.model.result(position, play)[0]
        self.plays = [other for other in self.plays if other != play] or self.plays
        for tile in self.weights.values():
            tile.greedy_play = self.plays[0] if tile.greedy_play == play else tile.greedy_play


# -------------------------------------------------------------------------- q_learn
def learn_weights(model: "Model", budget: Steps, seed: "int | None" = None) -> "Weights":
    """Run episodes until `budget` is spent. `seed` is for the learner's draws, not the model's."""
    if model.offensive_playbook_size() < 1:
        raise ValueError("model.offensive_playbook_size() is 0: the playbook is empty")
    learner, position, start_count = Learner(model, budget, seed), model.initial_position(), 0
    while budget.count_remaining_steps() and start_count < MAX_EMPTY_EPISODES:
        if model.game_over(position):
            position, start_count = model.initial_position(), start_count + 1
        else:
            position, start_count = learner.visit_position(position), 0
    return learner.weights


def make_policy(weights: "Weights") -> "Callable[[Position], int]":
    return lambda position: find_greedy_play(weights, position)[0]


def train(model: "Model", budget: Steps, seed: "int | None" = None) -> "Callable[[Position], int]":
    return make_policy(learn_weights(model, budget, seed))


def q_learn(model: "Model", limit: float) -> "Callable[[Position], int]":
    """Return a policy for `model`, learned in at most `limit` seconds."""
    budget, is_pypy = Deadline(limit), "pypyjit" in sys.builtin_module_names
    set_jit_options = __import__("pypyjit").set_param if is_pypy else lambda options: None
    try:  # Below 0.15 s, little compiled code would repay its cost.
        set_jit_options(JIT_EAGER if limit > 0.15 else JIT_LAZY)
        return train(model, budget, random.getrandbits(64))
    finally:
        set_jit_options("default")
