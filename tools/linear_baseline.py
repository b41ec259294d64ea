"""The assignment's pseudocode on qfl's features: one epsilon-greedy step, then one SGD update."""

import random
import time

from qfl import extract_features, sum_column

TYPE_CHECKING = False  # This file runs on Python 3.5.
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any as Model

    from nfl_model import Policy, Position

EPSILON = 0.3
STEP_SIZE = 0.001  # It falls linearly to 0 over the budget.

Steps = int  # The budget that `train` takes.


def learn_policy(
    model: "Model", get_progress: "Callable[[int], float]", rng: random.Random
) -> "Policy":
    plays = range(model.offensive_playbook_size())
    weights = {}  # type: dict[tuple[object, ...], list[float]]

    def get_rows(position: "Position") -> "list[list[float]]":
        tiles = [tile for tile, _, _ in extract_features(position)]
        return [weights.get(tile) or weights.setdefault(tile, [0.0] * len(plays)) for tile in tiles]

    def choose_greedy(rows: "list[list[float]]") -> int:
        return max(plays, key=lambda play: sum_column(rows, play))

    position, step_count = model.initial_position(), 0
    rows = get_rows(position)
    while True:
        step_size = STEP_SIZE * (1 - get_progress(step_count))
        if step_size <= 0:
            return lambda position: choose_greedy(get_rows(position))
        play = rng.choice(plays) if rng.random() < EPSILON else choose_greedy(rows)
        position, step_count = model.result(position, play)[0], step_count + 1
        if model.game_over(position):
            target, position = float(model.win(position)), model.initial_position()
            next_rows = get_rows(position)
        else:
            next_rows = get_rows(position)
            target = sum_column(next_rows, choose_greedy(next_rows))
        error = target - sum_column(rows, play)
        for row in rows:
            row[play] += step_size * error
        rows = next_rows


def train(model: "Model", budget: int, seed: "int | None" = None) -> "Policy":
    return learn_policy(model, lambda count: (count + 1) / (budget + 1), random.Random(seed))


def q_learn(model: "Model", limit: float) -> "Policy":
    start, seconds = time.monotonic(), max(0.97 * limit, 1e-9)
    return learn_policy(model, lambda count: (time.monotonic() - start) / seconds, random.Random())
