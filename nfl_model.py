"""A stand-in for the grader's two-minute drill, its exact solver, and its playbooks.

position      (yards to score, downs left, yards to a first down, ticks left)
outcome       (yards gained, ticks used, turnover)
playbook      plays[offense][defense][k] is an outcome. Each step draws a defense,
              then k by the playbook's probabilities.
defense call  (when, weights): the defense's weights in the positions that `when` matches
policy        a function from a non-terminal position to the index of a play
"""

import array
import bisect
import collections
import contextlib
import heapq
import itertools
import json
import math
import random
import time

TYPE_CHECKING = False  # Python 3.5.0 and 3.5.1 lack typing.TYPE_CHECKING.
if TYPE_CHECKING:
    import os
    from collections.abc import Callable, Iterable, Sequence
    from typing import Any

    Position = tuple[int, int, int, int]
    Outcome = tuple[int, int, bool]
    Plays = Sequence[Sequence[Sequence[Outcome]]]
    Policy = Callable[[Position], int]
    DefenseCall = tuple[dict[str, tuple[int, int]], Sequence[float]]
    ProgressCallback = Callable[[float], object]

# ------------------------------------------------------------------------- The game

START = (80, 4, 10, 24)
FIRST_DOWN_YARDS = 10
POSITION_FIELDS = ("yards", "downs", "distance", "ticks")
SUM_TOLERANCE = 0.0011  # Lets thirds be typed as 0.333.
INCOMPLETE = (0, 1, False)
TURNOVER = (0, 1, True)


class PlaybookError(ValueError):
    """An invalid playbook. The one-line message gives the JSON path and the value."""


class IllegalPlayError(ValueError):
    """A play that is not an index into the playbook."""


class Odds:
    """The distribution of outcomes: a playbook, and each defense's weight (equal by default)."""

    def __init__(
        self, plays: "Plays", prob: "Sequence[float]", weights: "Sequence[float]" = ()
    ) -> None:
        if abs(math.fsum(prob) - 1) > SUM_TOLERANCE:
            raise PlaybookError("probabilities must sum to 1, not {:g}".format(math.fsum(prob)))
        for play, rows in enumerate(plays):
            if len(weights) not in (0, len(rows)):
                message = "plays[{}] has {} rows, but weights has {} entries"
                raise PlaybookError(message.format(play, len(rows), len(weights)))
            for defense, row in enumerate(rows):
                if len(row) != len(prob):
                    message = "plays[{}][{}] has {} outcomes, but prob has {} entries"
                    raise PlaybookError(message.format(play, defense, len(row), len(prob)))
        self.plays = plays
        self.prob = normalize_weights(prob)
        self.weights = normalize_weights(weights)
        self._cumulative_weights = list(itertools.accumulate(self.weights[:-1]))

    def draw_defense(self, play: int, rng: "Any") -> int:
        if self.weights:
            return bisect.bisect(self._cumulative_weights, rng.random())
        defense = rng.randrange(len(self.plays[play]))  # type: int
        return defense

    def iterate_outcomes(self, play: int) -> "Iterable[tuple[Outcome, float]]":
        """Yield each possible outcome of `play`, with its probability."""
        rows = self.plays[play]
        for row, weight in zip(rows, self.weights or normalize_weights([1] * len(rows))):
            for (yards, ticks, turnover), probability in zip(row, self.prob):
                if weight * probability:
                    yield (yards, ticks, turnover), weight * probability


def normalize_weights(weights: "Sequence[float]") -> "list[float]":
    total = math.fsum(weights)
    return [weight / total for weight in weights]


class NFLStrategy:
    """The offense must score before the clock runs out.

    For another game, override `odds` or `advance`: both `result` and the solver use them.
    Outcomes are drawn from `rng`, or by default from the `random` module, as in the course.
    """

    DOWNS = 4
    FIELD_YARDS = 100

    def __init__(
        self,
        plays: "Plays",
        prob: "Sequence[float]",
        names: "Sequence[str]" = (),
        start: "Position" = START,
        defenses: "Sequence[str]" = (),
        defense_calls: "Sequence[DefenseCall]" = (),
        rng: "random.Random | None" = None,
    ) -> None:
        self._plays = [
            [[(yards, ticks, turnover) for yards, ticks, turnover in row] for row in rows]
            for rows in plays
        ]
        self._start = start
        self._default_odds = Odds(self._plays, prob)
        self._defense_calls = [
            (_get_bounds(when), Odds(self._plays, prob, weights)) for when, weights in defense_calls
        ]
        self.names = list(names) or ["play {}".format(i) for i in range(len(plays))]
        self.defenses = list(defenses)
        self.rng = rng
        self.step_count = 0  # Calls of `result` so far.

    # The course's interface, with its parameter names: all that a learner may use.

    def initial_position(self) -> "Position":
        return self._start

    def offensive_playbook_size(self) -> int:
        return len(self._plays)

    def defensive_playbook_size(self) -> int:
        return len(self._plays[0])

    def result(self, pos: "Position", offensive_play: int) -> "tuple[Position, Outcome]":
        """Take one step. Return the next position and the outcome that led to it."""
        if not 0 <= offensive_play < len(self._plays):
            raise IllegalPlayError("play {} is not in the playbook".format(offensive_play))
        self.step_count += 1
        odds, rng = self.odds(pos), random if self.rng is None else self.rng
        row = odds.plays[offensive_play][odds.draw_defense(offensive_play, rng)]
        # Under PyPy this loop costs about as much as the grader's model, so timings carry over.
        draw, k = rng.random(), 0
        while k < len(row) - 1 and draw >= odds.prob[k]:
            draw -= odds.prob[k]
            k += 1
        return self.advance(pos, row[k]), row[k]

    def game_over(self, pos: "Position") -> bool:
        yards, downs, _, ticks = pos
        return yards == 0 or yards == self.FIELD_YARDS or downs == 0 or ticks == 0

    def win(self, pos: "Position") -> bool:
        return pos[0] == 0

    def simulate(self, policy: "Policy", n: int) -> float:
        """Return the fraction of `n` games that `policy` wins."""
        win_count = 0
        for _ in range(n):
            position = self.initial_position()
            while not self.game_over(position):
                position, _ = self.result(position, policy(position))
            win_count += self.win(position)
        return win_count / n

    # The solver's interface, which the grader's model does not have.

    def odds(self, position: "Position") -> Odds:
        """Return the distribution at `position`, from the first defense call that matches."""
        if self._defense_calls:
            yards, downs, distance, ticks = position
            for (low, high), odds in self._defense_calls:
                in_range = low[0] <= yards <= high[0] and low[3] <= ticks <= high[3]
                if in_range and low[1] <= downs <= high[1] and low[2] <= distance <= high[2]:
                    return odds
        return self._default_odds

    def advance(self, position: "Position", outcome: "Outcome") -> "Position":
        """Return the position that `outcome` leads to."""
        yards, downs, distance, ticks = position
        gain, elapsed, turnover = outcome
        if turnover:
            return yards, downs, distance, 0
        yards -= gain
        distance -= gain
        ticks = max(0, ticks - elapsed)
        if yards >= self.FIELD_YARDS:
            return self.FIELD_YARDS - 1, self.DOWNS, FIRST_DOWN_YARDS, 0
        if yards < 0:
            return 0, self.DOWNS, 0, 0
        if distance <= 0:
            return yards, self.DOWNS, min(FIRST_DOWN_YARDS, yards), ticks
        if downs == 1:
            return yards, self.DOWNS, distance, 0
        return yards, downs - 1, distance, ticks


def _get_bounds(when: "dict[str, tuple[int, int]]") -> "tuple[list[float], list[float]]":
    """Return the minimum and the maximum that `when` allows in each field of a position."""
    ranges = [when.get(field, (-math.inf, math.inf)) for field in POSITION_FIELDS]
    return [float(low) for low, _ in ranges], [float(high) for _, high in ranges]


def overrides_method(model: object, name: str) -> bool:
    """Return whether `model`'s method differs from `NFLStrategy`'s."""
    return getattr(getattr(model, name, None), "__func__", None) is not getattr(NFLStrategy, name)


# ----------------------------------------------------------------- The exact solver

MAX_POSITIONS = 5 * 10**6
MAX_EDGES = 3 * 10**8  # Positions times distinct outcomes. An edge takes four bytes.
MAX_TERMS = 10**10  # The same, with an outcome counted once for each play that has it.
LOST, WON = 0, 1  # The two terminal nodes.


class YardstickError(ValueError):
    """The solver cannot compute an exact win rate. The one-line message gives the cause."""


class InconsistentPolicyError(YardstickError):
    """A policy returned two different plays for one position."""


class OutcomeTable:
    """The distinct outcomes of some plays, and each play's (outcome indices, probabilities)."""

    def __init__(self, plays: "Iterable[Iterable[tuple[Outcome, float]]]") -> None:
        indices = collections.OrderedDict()  # type: dict[Outcome, int]
        self.plays = []  # type: list[tuple[list[int], list[float]]]
        for play in plays:
            totals = collections.defaultdict(float)  # type: dict[int, float]
            for outcome, probability in play:
                totals[indices.setdefault(outcome, len(indices))] += probability
            self.plays.append((sorted(totals), [totals[i] for i in sorted(totals)]))
        self.outcomes = list(indices)
        self.term_count = sum(len(play_indices) for play_indices, _ in self.plays)

    def check_size(self, position_count: int) -> None:
        """Raise an error if `position_count` positions with this table exceed a limit."""
        for size, maximum, unit in (
            (position_count, MAX_POSITIONS, "positions"),
            (position_count * len(self.outcomes), MAX_EDGES, "positions times outcomes"),
            (position_count * self.term_count, MAX_TERMS, "positions times each play's outcomes"),
        ):
            if size > maximum:
                raise YardstickError(
                    "the game is too large to solve exactly: over {:,} {}; "
                    "use fewer ticks, plays or distinct outcomes".format(maximum, unit)
                )


class ExactSolver:
    """Exact win rates, by dynamic programming on the graph of reachable positions.

    With a `policy`, each node has only that policy's play, at index 0. Nodes are integers,
    and `order` lists the non-terminal ones so that each follows all of its successors.
    """

    def __init__(
        self,
        model: NFLStrategy,
        policy: "Policy | None" = None,
        report_progress: "ProgressCallback" = lambda fraction: None,
    ) -> None:
        if overrides_method(model, "result"):
            raise YardstickError("model has its own `result`: override `odds` or `advance`")
        start = model.initial_position()
        if any(model.initial_position() != start for _ in range(1000)):
            raise YardstickError("model.initial_position() is random: the solver needs one start")
        self.model, self.start_position = model, start
        # Indexed by node. The first two entries are placeholders for LOST and WON.
        self.positions = [start, start]
        self.tables = [OutcomeTable([]), OutcomeTable([])]
        self.successors = [array.array("i"), array.array("i")]
        self.nodes = {}  # type: dict[Position, int]
        self.policy_plays = {}  # type: dict[int, int]
        self._table_cache = {}  # type: dict[tuple[Odds, int, int | None], OutcomeTable]
        self.start = self._get_node(start)
        if policy is None and self.start > WON and not overrides_method(model, "advance"):
            self._check_size_early()
        self._build_graph(policy, report_progress)
        self.order = self._sort_topologically()
        # The second query is in another order, which exposes memory as well as randomness.
        for node in self.order:
            if policy is not None and policy(self.positions[node]) != self.policy_plays[node]:
                message = "policy is random or has memory: it returned two plays for {}"
                raise InconsistentPolicyError(message.format(self.positions[node]))

    def _get_node(self, position: "Position") -> int:
        if self.model.game_over(position):
            return WON if self.model.win(position) else LOST
        node = self.nodes.get(position)
        if node is None:
            node = self.nodes[position] = len(self.positions)
            self.positions.append(position)
        return node

    def _check_size_early(self) -> None:
        """Count reachable positions, far faster than building the graph would.

        Under the standard rules the clock does not affect the other fields. So each
        (yards, downs, distance) is expanded once, with a bit mask of its reachable ticks.
        """
        max_count = self.model.DOWNS * self.model.FIELD_YARDS**2 // 2 * self.start_position[3]
        with contextlib.suppress(YardstickError):
            self._get_table(self.start_position, None).check_size(max_count)
            return  # Even all possible positions would be within the limits.
        start = self.start_position[:3]
        masks, position_count = {start: 1 << int(self.start_position[3])}, 1
        heap = [(0, 0, start)]  # In topological order: by first-down marker, then by down.
        while heap:
            fields = heapq.heappop(heap)[2]
            live_ticks = range(masks[fields].bit_length())
            table_masks = collections.defaultdict(int)  # type: dict[OutcomeTable, int]
            for ticks in live_ticks:
                if masks[fields] >> ticks & 1:
                    table_masks[self._get_table((*fields, ticks), None)] |= 1 << ticks
            for table, mask in table_masks.items():
                for gain, elapsed, turnover in table.outcomes:
                    if turnover or elapsed not in live_ticks:
                        continue
                    successor = self.model.advance((*fields, 1), (gain, 0, False))
                    yards, downs, distance = key = successor[:3]
                    new_mask = mask >> int(elapsed) & ~(masks.get(key, 0) | 1)  # Bit 0 is terminal.
                    if new_mask and not self.model.game_over(successor):
                        if key not in masks:
                            heapq.heappush(heap, (distance - yards, -downs, key))
                        masks[key] = masks.get(key, 0) | new_mask
                        position_count += bin(new_mask).count("1")
                table.check_size(position_count)

    def _build_graph(self, policy: "Policy | None", report_progress: "ProgressCallback") -> None:
        advance, plays = self.model.advance, range(self.model.offensive_playbook_size())
        while len(self.successors) < len(self.positions):
            node, play = len(self.successors), None
            position = self.positions[node]
            if policy is not None:
                play = self.policy_plays[node] = policy(position)
                if play not in plays:
                    raise IllegalPlayError("play {!r} is not in the playbook".format(play))
            table = self._get_table(position, play)
            successors = [self._get_node(advance(position, outcome)) for outcome in table.outcomes]
            self.tables.append(table)
            self.successors.append(array.array("i", successors))
            table.check_size(len(self.nodes))
            report_progress(len(self.successors) / len(self.positions))

    def _get_table(self, position: "Position", only_play: "int | None") -> OutcomeTable:
        odds, max_ticks = self.model.odds(position), max(position[3], self.start_position[3])
        table = self._table_cache.get((odds, max_ticks, only_play))
        if table is None:
            play_count = self.model.offensive_playbook_size()
            table = self._table_cache[odds, max_ticks, only_play] = OutcomeTable(
                (
                    (self._canonicalize_outcome(outcome, max_ticks), probability)
                    for outcome, probability in odds.iterate_outcomes(play)
                )
                for play in (range(play_count) if only_play is None else [only_play])
            )
        return table

    def _canonicalize_outcome(self, outcome: "Outcome", max_ticks: int) -> "Outcome":
        """Return an outcome with the same effect, so that equivalent ones merge."""
        if overrides_method(self.model, "advance"):
            return outcome
        yards, ticks, turnover = outcome
        max_yards = max(self.model.FIELD_YARDS, self.start_position[0] + 1)
        yards, ticks = max(-max_yards, min(yards, max_yards)), min(ticks, max_ticks)
        return TURNOVER if turnover else (yards, ticks, False)

    def _sort_topologically(self) -> "list[int]":
        in_degrees = [0] * len(self.positions)
        for successors in self.successors:
            for node in successors:
                in_degrees[node] += 1
        order = [self.start] if self.start > WON and not in_degrees[self.start] else []
        for parent in order:  # Kahn's algorithm: the list is also the queue.
            for node in self.successors[parent]:
                in_degrees[node] -= 1
                if not in_degrees[node] and node > WON:
                    order.append(node)
        if len(order) < len(self.nodes):
            raise YardstickError("the game has a cycle: a position can occur twice in one game")
        return order[::-1]

    def compute_q(self, node: int, play: int, values: "list[float]") -> float:
        """Return the win probability of `play` at `node`, given its successors' `values`."""
        indices, probabilities = self.tables[node].plays[play]
        successors = self.successors[node]
        q_value = 0.0
        for k in range(len(indices)):
            q_value += probabilities[k] * values[successors[indices[k]]]
        return q_value

    def compute_q_values(self, node: int, values: "list[float]") -> "list[float]":
        return [self.compute_q(node, play, values) for play in range(len(self.tables[node].plays))]

    def sweep_nodes(self, compute_value: "Callable[[int, list[float]], float]") -> "list[float]":
        """Return each node's win probability, from `compute_value(node, values so far)`."""
        values = [0.0] * len(self.positions)
        values[WON] = 1.0
        for node in self.order:
            values[node] = compute_value(node, values)
        return values

    def compute_values(self) -> "list[float]":
        """Return each node's optimal win probability."""
        return self.sweep_nodes(lambda node, values: max(self.compute_q_values(node, values)))

    def compute_best_win_rate(self) -> float:
        return self.compute_values()[self.start]

    def compute_random_win_rate(self) -> float:
        """Return the win rate of a uniformly random play at each step."""
        count = self.model.offensive_playbook_size()
        values = self.sweep_nodes(
            lambda node, known: sum(self.compute_q_values(node, known)) / count
        )
        return values[self.start]

    def compute_fixed_win_rate(self, play: int) -> float:
        """Return the win rate of always choosing `play`."""
        return self.sweep_nodes(lambda node, values: self.compute_q(node, play, values))[self.start]


def exact_win_rate(model: NFLStrategy, policy: "Policy") -> float:
    """Return the win rate of a deterministic policy."""
    return ExactSolver(model, policy).compute_best_win_rate()  # Each node has one play.


def best_win_rate(model: NFLStrategy) -> float:
    """Return the optimal policy's win rate."""
    return ExactSolver(model).compute_best_win_rate()


# ------------------------------------------------------------------- Policy latency

LATENCY_LIMIT_MICROSECONDS = 10  # The assignment's limit for one call of a policy.
LATENCY_POSITION_COUNT = 2000
LATENCY_PASS_COUNT = 25
LATENCY_TIMEOUT_SECONDS = 1.0  # So that a slow policy ends a measurement early.


def get_cpu_time() -> float:
    """Return this thread's CPU seconds, which other threads and processes do not inflate."""
    if hasattr(time, "CLOCK_THREAD_CPUTIME_ID"):
        return time.clock_gettime(time.CLOCK_THREAD_CPUTIME_ID)
    return time.process_time()


def sample_decisions(model: NFLStrategy, policy: "Policy") -> "list[tuple[Position, int]]":
    """Return the (position, play) pairs of some whole games."""
    decisions = []  # type: list[tuple[Position, int]]

    def record_decision(position: "Position") -> int:
        decisions.append((position, policy(position)))
        return decisions[-1][1]

    model.simulate(record_decision, 1)  # The first call may be slow, so the timeout follows it.
    deadline = time.monotonic() + LATENCY_TIMEOUT_SECONDS
    while len(decisions) < LATENCY_POSITION_COUNT and time.monotonic() < deadline:
        model.simulate(record_decision, 1)
    return decisions


def measure_latency(policy: "Policy", positions: "Sequence[Position]") -> float:
    """Return the mean CPU microseconds of a call in the fastest pass, after PyPy has compiled."""
    pass_seconds = []  # type: list[float]
    deadline = time.monotonic() + 4 * LATENCY_TIMEOUT_SECONDS  # A policy may sleep.
    while len(pass_seconds) < LATENCY_PASS_COUNT and sum(pass_seconds) < LATENCY_TIMEOUT_SECONDS:
        start = get_cpu_time()
        for position in positions:
            policy(position)
        pass_seconds.append(get_cpu_time() - start)
        if time.monotonic() > deadline:
            break
    return 1e6 * min(pass_seconds) / len(positions)


# --------------------------------------------------------------- Built-in playbooks


def make_gain(yards: int, ticks: int) -> "Outcome":
    return yards, ticks, False


def make_balanced_game() -> NFLStrategy:
    """Return model 0: the best possible win rate is 0.53, the best fixed play 0.38."""
    plays = [
        [
            [
                make_gain(2, 2),
                make_gain(2, 2),
                make_gain(12, 2),
                make_gain(-2, 3),
                make_gain(14, 3),
            ],
            [make_gain(2, 2), make_gain(7, 2), make_gain(13, 3), make_gain(1, 3), make_gain(14, 3)],
            [make_gain(8, 2), make_gain(2, 2), make_gain(11, 2), make_gain(2, 3), make_gain(25, 3)],
        ],
        [
            [INCOMPLETE, make_gain(11, 2), make_gain(12, 2), make_gain(-5, 3), make_gain(19, 3)],
            [make_gain(6, 1), INCOMPLETE, make_gain(13, 2), TURNOVER, make_gain(18, 3)],
            [make_gain(11, 2), make_gain(13, 2), INCOMPLETE, INCOMPLETE, TURNOVER],
        ],
        [
            [INCOMPLETE, make_gain(21, 3), make_gain(30, 3), make_gain(-8, 3), make_gain(41, 4)],
            [INCOMPLETE, INCOMPLETE, make_gain(17, 3), make_gain(27, 3), make_gain(-7, 3)],
            [INCOMPLETE, make_gain(15, 2), INCOMPLETE, INCOMPLETE, TURNOVER],
        ],
    ]
    return NFLStrategy(plays, [0.35, 0.25, 0.2, 0.12, 0.08], ["run", "short pass", "long pass"])


def make_passing_game() -> NFLStrategy:
    """Return model 1: the best possible win rate is 0.48, the best fixed play 0.285."""
    plays = [
        [
            [INCOMPLETE, make_gain(22, 3), INCOMPLETE, make_gain(32, 3), TURNOVER],
            [INCOMPLETE, INCOMPLETE, make_gain(28, 3), make_gain(-9, 3), TURNOVER],
            [make_gain(-6, 3), INCOMPLETE, INCOMPLETE, make_gain(25, 3), make_gain(32, 4)],
        ],
        [
            [make_gain(5, 2), make_gain(6, 2), make_gain(2, 3), make_gain(12, 2), make_gain(-3, 3)],
            [make_gain(8, 2), make_gain(2, 2), make_gain(12, 2), make_gain(11, 3), make_gain(1, 3)],
            [make_gain(6, 1), make_gain(4, 2), make_gain(5, 2), make_gain(-1, 3), make_gain(19, 3)],
        ],
        [
            [make_gain(10, 2), INCOMPLETE, make_gain(14, 2), INCOMPLETE, TURNOVER],
            [INCOMPLETE, make_gain(11, 2), make_gain(-5, 3), make_gain(14, 3), make_gain(25, 3)],
            [make_gain(9, 2), INCOMPLETE, INCOMPLETE, make_gain(25, 3), TURNOVER],
        ],
    ]
    return NFLStrategy(plays, [0.3, 0.3, 0.2, 0.15, 0.05], ["deep pass", "run", "medium pass"])


# The full game is computed from two tables. A play has a target area and a typical gain.
INSIDE, OUTSIDE, SHORT, MIDDLE, DEEP = range(5)
FULL_OFFENSE = [
    ("quarterback sneak", INSIDE, 2),
    ("fullback dive", INSIDE, 3),
    ("inside zone", INSIDE, 4),
    ("power", INSIDE, 5),
    ("trap", INSIDE, 6),
    ("draw", INSIDE, 7),
    ("off tackle", OUTSIDE, 4),
    ("outside zone", OUTSIDE, 5),
    ("toss", OUTSIDE, 6),
    ("counter", OUTSIDE, 7),
    ("jet sweep", OUTSIDE, 8),
    ("reverse", OUTSIDE, 10),
    ("flat", SHORT, 3),
    ("hitch", SHORT, 4),
    ("quick out", SHORT, 5),
    ("stick", SHORT, 6),
    ("slant", SHORT, 7),
    ("drag", SHORT, 8),
    ("screen", SHORT, 9),
    ("curl", MIDDLE, 10),
    ("deep out", MIDDLE, 11),
    ("comeback", MIDDLE, 12),
    ("dig", MIDDLE, 14),
    ("bootleg", MIDDLE, 15),
    ("crosser", MIDDLE, 16),
    ("seam", MIDDLE, 18),
    ("sail", MIDDLE, 19),
    ("corner", DEEP, 21),
    ("wheel", DEEP, 23),
    ("post", DEEP, 26),
    ("fade", DEEP, 29),
    ("go", DEEP, 33),
    ("flea flicker", DEEP, 38),
    ("hail mary", DEEP, 46),
]
# How well each defense covers each target, from 0 (wide open) to 4 (shut down).
FULL_DEFENSE = [
    ("goal line", (4, 3, 2, 1, 0)),
    ("4-3", (3, 3, 2, 2, 1)),
    ("3-4", (3, 2, 2, 2, 2)),
    ("nickel", (2, 2, 3, 2, 2)),
    ("dime", (1, 1, 3, 3, 3)),
    ("prevent", (0, 0, 0, 3, 4)),
    ("press", (2, 3, 4, 1, 1)),
    ("cover 2", (2, 3, 3, 1, 3)),
    ("cover 3", (2, 1, 1, 2, 4)),
    ("cover 4", (1, 1, 1, 4, 3)),
    ("inside blitz", (4, 1, 0, 2, 2)),
    ("corner blitz", (1, 4, 1, 3, 1)),
]
FULL_PROBABILITIES = [0.3, 0.27, 0.2, 0.15, 0.08]


def compute_outcome(target: int, typical_gain: int, pressure: int) -> "Outcome":
    """Return a play's outcome under `pressure`, from 0 (none) to 8 (overwhelming)."""
    if target in (INSIDE, OUTSIDE):
        yards = 4 + typical_gain * (7 - 2 * pressure) // 5 + 2 * (target == INSIDE)
        return TURNOVER if pressure == 8 - typical_gain // 8 else make_gain(yards, 2 + (yards < 3))
    if pressure >= 7 + (target == SHORT):
        return TURNOVER
    if pressure == 6 and target != SHORT:
        return make_gain(-4 - typical_gain // 6, 3)
    if pressure >= 6.6 - typical_gain**0.5 * 0.78:
        return INCOMPLETE
    yards = typical_gain + (2 - pressure) * (2 + typical_gain // 10)
    return make_gain(yards, 1 + (yards > 4) + (yards > 15) + (yards > 39))


def make_full_game(defense_calls: "Sequence[DefenseCall]" = ()) -> NFLStrategy:
    """Return model 2: 34 plays against 12 defenses."""
    plays = [
        [
            [
                compute_outcome(target, typical_gain, coverage[target] + outcome_index)
                for outcome_index in range(len(FULL_PROBABILITIES))
            ]
            for _, coverage in FULL_DEFENSE
        ]
        for _, target, typical_gain in FULL_OFFENSE
    ]
    names, defenses = [play[0] for play in FULL_OFFENSE], [name for name, _ in FULL_DEFENSE]
    return NFLStrategy(plays, FULL_PROBABILITIES, names, START, defenses, defense_calls)


# Weights are in FULL_DEFENSE's order. They stay near uniform, or the offense would exploit them.
SITUATIONAL_CALLS = [
    ({"yards": (1, 5)}, (10, 1, 1, 0, 0, 0, 5, 1, 0, 1, 4, 2)),  # no room to throw deep
    ({"yards": (20, 99), "ticks": (1, 5)}, (0, 0, 1, 2, 5, 4, 1, 3, 3, 4, 1, 0)),  # no time to run
    ({"distance": (1, 3)}, (3, 2, 2, 1, 2, 1, 4, 2, 1, 2, 2, 1)),  # short yardage
    ({"downs": (1, 2), "distance": (7, 99)}, (1, 1, 2, 3, 5, 1, 0, 1, 2, 4, 3, 1)),  # passing down
    ({}, (1, 3, 3, 3, 2, 1, 3, 2, 2, 2, 1, 1)),
]  # type: list[DefenseCall]


def make_situational_game() -> NFLStrategy:
    """Return model 3: the full game, against a defense that depends on the position."""
    return make_full_game(SITUATIONAL_CALLS)


BUILT_IN_MODELS = {
    "0": make_balanced_game,
    "1": make_passing_game,
    "2": make_full_game,
    "3": make_situational_game,
}  # type: dict[str, Callable[[], NFLStrategy]]

# ------------------------------------------------------------------- Playbook files

MAX_FILE_BYTES = 20 * 1000 * 1000
MAX_PLAYS = 200
MAX_DEFENSES = 100
MAX_OUTCOMES = 100
MAX_GAIN = 1000
MAX_TICKS = 360  # 30 minutes.
MAX_DEFENSE_CALLS = 200
MAX_NUMBER = 10**9  # For a weight, or the end of a range.
FIELD_MAXIMUMS = {
    "yards": NFLStrategy.FIELD_YARDS,
    "downs": NFLStrategy.DOWNS,
    "distance": NFLStrategy.FIELD_YARDS,
    "ticks": MAX_TICKS,
}
FILE_KEYS = ("probabilities", "plays", "names", "start", "defenses", "defense_calls")


def load_model(name: "str | int | os.PathLike[str]") -> NFLStrategy:
    """Return the built-in model called `name`, or else the one in that JSON file."""
    if isinstance(name, (str, int)) and str(name) in BUILT_IN_MODELS:
        return BUILT_IN_MODELS[str(name)]()
    if name is None or isinstance(name, (int, float)):  # `open` would take a file descriptor.
        raise PlaybookError("name is {!r}, but a model is 0, 1, 2, 3 or a JSON file".format(name))
    try:
        with open(name, "rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES:
            raise PlaybookError("the file is over {:,} bytes".format(MAX_FILE_BYTES))
        text = content.decode("utf-8-sig")
        return parse_playbook(json.loads(text, object_pairs_hook=reject_duplicate_keys))
    except OSError as error:
        cause = "{}; a model is 0, 1, 2, 3 or a JSON file".format(error.strerror)
    except UnicodeDecodeError as error:
        cause = "byte {} is not UTF-8; save the file as UTF-8".format(error.start)
    except json.JSONDecodeError as error:
        cause = "line {0.lineno}, column {0.colno}: bad JSON: {0.msg}".format(error)
    except RecursionError:
        cause = "bad JSON: the lists are nested too deeply"
    except ValueError as error:
        cause = str(error)
    raise PlaybookError("{!r}: {}".format(str(name), cause))


def reject_duplicate_keys(pairs: "list[tuple[str, Any]]") -> "dict[str, Any]":
    """Return a JSON object's pairs as a dict. `json` would keep a duplicate's last value."""
    members = {}  # type: dict[str, Any]
    for key, value in pairs:
        if key in members:
            raise PlaybookError("the key {} appears twice".format(format_json_value(key)))
        members[key] = value
    return members


def parse_playbook(value: "Any") -> NFLStrategy:
    """Return the model that decoded JSON describes."""
    expected = 'an object with "probabilities" and "plays"'
    check_value(isinstance(value, dict), "the file", expected, value)
    check_keys(value, "the file", FILE_KEYS)
    prob = parse_numbers(value.get("probabilities"), "probabilities", 1, MAX_OUTCOMES, "numbers", 1)
    plays = parse_plays(value.get("plays"), len(prob))
    count = len(plays[0])
    return NFLStrategy(
        plays,
        prob,
        parse_names(value["names"], "names", len(plays), "play") if "names" in value else [],
        parse_start(value["start"]) if "start" in value else START,
        parse_names(value["defenses"], "defenses", count, "defense") if "defenses" in value else [],
        parse_defense_calls(value["defense_calls"], count) if "defense_calls" in value else [],
    )


def parse_plays(value: "Any", outcome_count: int) -> "Plays":
    plays = []
    minimum, maximum, unit = 1, MAX_DEFENSES, "defenses"
    for play_path, play in parse_list(value, "plays", 1, MAX_PLAYS, "plays"):
        rows = parse_list(play, play_path, minimum, maximum, unit)
        minimum, maximum, unit = len(rows), len(rows), "defenses, as in plays[0]"
        plays.append([parse_row(row, json_path, outcome_count) for json_path, row in rows])
    return plays


def parse_row(value: "Any", json_path: str, count: int) -> "list[Outcome]":
    outcomes = parse_list(value, json_path, count, count, "outcomes, one for each probability")
    return [parse_outcome(outcome, item_path) for item_path, outcome in outcomes]


def parse_outcome(value: "Any", json_path: str) -> "Outcome":
    parse_list(value, json_path, 3, 3, "values (yards, ticks, turnover)")
    check_value(value[2] in (True, False), json_path + ": turnover", "true or false", value[2])
    yards = parse_integer(value[0], json_path + ": yards", -MAX_GAIN, MAX_GAIN)
    return yards, parse_integer(value[1], json_path + ": ticks", 0, MAX_TICKS), bool(value[2])


def parse_names(value: "Any", key: str, count: int, unit: str) -> "list[str]":
    for json_path, name in parse_list(value, key, count, count, "names, one for each " + unit):
        is_name = isinstance(name, str) and name.strip() != ""
        check_value(is_name, json_path, "a name in quotes", name)
    return [name.strip() for name in value]


def parse_start(value: "Any") -> "Position":
    parse_list(value, "start", 4, 4, "values (yards, downs, distance, ticks)")
    yards = parse_integer(value[0], "start: yards", 1, NFLStrategy.FIELD_YARDS - 1)
    return (
        yards,
        parse_integer(value[1], "start: downs", 1, NFLStrategy.DOWNS),
        parse_integer(value[2], "start: distance", 1, yards),
        parse_integer(value[3], "start: ticks", 1, MAX_TICKS),
    )


def parse_defense_calls(value: "Any", count: int) -> "list[DefenseCall]":
    calls = []  # type: list[DefenseCall]
    for json_path, call in parse_list(value, "defense_calls", 1, MAX_DEFENSE_CALLS, "calls"):
        check_keys(call, json_path, ("when", "weights"))
        when = parse_when(call.get("when", {}), json_path + ".when")
        if len(calls) == len(value) - 1 and when:
            raise PlaybookError(json_path + ' is the last call, so it must have no "when"')
        if len(calls) < len(value) - 1 and not when:
            raise PlaybookError(json_path + ' needs a "when", or the calls after it are never used')
        unit = "numbers, one for each defense"
        weights = parse_numbers(
            call.get("weights"), json_path + ".weights", count, count, unit, MAX_NUMBER
        )
        if not any(weights):
            raise PlaybookError(json_path + ".weights must not all be 0")
        calls.append((when, weights))
    return calls


def parse_when(value: "Any", json_path: str) -> "dict[str, tuple[int, int]]":
    check_keys(value, json_path, POSITION_FIELDS)
    when = {}
    for field in sorted(value):
        (low_path, low), (high_path, high) = parse_list(
            value[field], json_path + "." + field, 2, 2, "numbers (minimum, maximum)"
        )
        # A range that matches no position is an error.
        minimum = parse_integer(low, low_path, 0, FIELD_MAXIMUMS[field])
        when[field] = minimum, parse_integer(high, high_path, max(minimum, 1), MAX_NUMBER)
    return when


def check_keys(value: "Any", json_path: str, keys: "Sequence[str]") -> None:
    """Reject unknown keys: a misspelled one would silently change the game."""
    check_value(isinstance(value, dict), json_path, "an object", value)
    for key in sorted(value):
        check_value(key in keys, "each key of " + json_path, "one of " + ", ".join(keys), key)


def parse_numbers(
    value: "Any", json_path: str, minimum: int, maximum: int, unit: str, max_value: int
) -> "list[float]":
    """Return a list of `minimum` to `maximum` numbers, each from 0 to `max_value`."""
    for item_path, number in parse_list(value, json_path, minimum, maximum, unit):
        is_valid = type(number) in (int, float) and 0 <= number <= max_value
        check_value(is_valid, item_path, "a number from 0 to {}".format(max_value), number)
    return list(value)


def parse_list(
    value: "Any", json_path: str, minimum: int, maximum: int, unit: str
) -> "list[tuple[str, Any]]":
    """Return (json_path, item) for each item of a list of `minimum` to `maximum` of them."""
    count = str(maximum) if minimum == maximum else "{} to {}".format(minimum, maximum)
    is_valid = isinstance(value, list) and minimum <= len(value) <= maximum
    check_value(is_valid, json_path, "a list of {} {}".format(count, unit), value)
    return [("{}[{}]".format(json_path, i), item) for i, item in enumerate(value)]


def parse_integer(value: "Any", json_path: str, minimum: int, maximum: int) -> int:
    is_valid = type(value) in (int, float) and minimum <= value <= maximum and value == int(value)
    check_value(is_valid, json_path, "an integer from {} to {}".format(minimum, maximum), value)
    return int(value)


def check_value(condition: bool, json_path: str, expected: str, value: "Any") -> None:
    if not condition:
        found = format_json_value(value)
        raise PlaybookError("{} must be {}; found {}".format(json_path, expected, found))


def format_json_value(value: "Any") -> str:
    """Return a short description of a JSON value, on one line."""
    if isinstance(value, list):
        return "a list of {}".format(len(value))
    return "nothing" if value is None else json.dumps(value)[:40]
