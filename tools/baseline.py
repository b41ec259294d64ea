"""The usual solution: Q-learning on a 3 by 3 table. It is the benchmark's baseline."""

import random
import time

TYPE_CHECKING = False  # This file runs on Python 3.5.
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any as Model

    from nfl_model import Policy, Position

PACE_THRESHOLDS = 2, 4  # Yards per tick. These did best of 24 tried on the course's playbooks.
NEED_THRESHOLDS = 2, 4  # Distance per down.
EPSILON = 0.25
STEP_SIZE_EXPONENT = 0.7  # The step size is 1 / update_count**STEP_SIZE_EXPONENT.
CLOCK_INTERVAL_STEPS = 100

Steps = int  # The budget that `train` takes.


def get_cell(position: "Position") -> int:
    yards, downs, distance, ticks = position
    pace, need = yards / ticks, distance / downs
    row = (pace > PACE_THRESHOLDS[0]) + (pace > PACE_THRESHOLDS[1])
    return 3 * row + (need > NEED_THRESHOLDS[0]) + (need > NEED_THRESHOLDS[1])


def find_argmax(values: "list[float]") -> int:
    best_index = 0
    for index in range(1, len(values)):
        if values[index] > values[best_index]:
            best_index = index
    return best_index


def learn_policy(
    model: "Model", has_budget: "Callable[[int], bool]", rng: random.Random
) -> "Policy":
    play_count = model.offensive_playbook_size()
    q_table = [[0.0] * play_count for _ in range(9)]
    update_counts = [[0] * play_count for _ in range(9)]
    position, step_count = model.initial_position(), 0
    state = get_cell(position)
    while has_budget(step_count):
        explore = rng.random() < EPSILON
        play = int(rng.random() * play_count) if explore else find_argmax(q_table[state])
        position, step_count = model.result(position, play)[0], step_count + 1
        if model.game_over(position):
            target, position = float(model.win(position)), model.initial_position()
            next_state = get_cell(position)
        else:
            next_state = get_cell(position)
            target = q_table[next_state][find_argmax(q_table[next_state])]
        update_counts[state][play] += 1
        step_size = 1 / update_counts[state][play] ** STEP_SIZE_EXPONENT
        q_table[state][play] += step_size * (target - q_table[state][play])
        state = next_state
    return lambda position: find_argmax(q_table[get_cell(position)])


def train(model: "Model", budget: int, seed: "int | None" = None) -> "Policy":
    return learn_policy(model, lambda step_count: step_count < budget, random.Random(seed))


def q_learn(model: "Model", limit: float) -> "Policy":
    deadline = time.monotonic() + 0.97 * limit

    def has_budget(step_count: int) -> bool:
        return step_count % CLOCK_INTERVAL_STEPS > 0 or time.monotonic() < deadline

    return learn_policy(model, has_budget, random.Random())
