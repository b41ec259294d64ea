"""The types of trials and their results. Workers pickle them, so this runs on Python 3.5."""

from typing import NamedTuple

TYPE_CHECKING = False
if TYPE_CHECKING:
    from nfl_model import NFLStrategy, Outcome, Position

PICKLE_PROTOCOL = 4  # The highest that Python 3.5 reads.

# `values` maps each reachable position to its optimal win probability. It is encoded with
# `marshal` by the learners' interpreter, since PyPy's `pickle` is too slow for it.
Solution = NamedTuple(
    "Solution",
    [
        ("best_win_rate", float),
        ("best_fixed_win_rate", float),
        ("position_count", int),
        ("seconds", float),
        ("values", bytes),
    ],
)

# `gap` is the win probability that `play` loses if optimal play follows.
# `cost` is the gap times `visit_probability`.
Mistake = NamedTuple(
    "Mistake",
    [
        ("position", "Position"),
        ("play", int),
        ("best_play", int),
        ("visit_probability", float),
        ("gap", float),
        ("cost", float),
    ],
)

GameStep = NamedTuple(
    "GameStep",
    [
        ("position", "Position"),
        ("play", int),
        ("q_values", "list[float]"),
        ("defense", int),
        ("outcome", "Outcome"),
        ("next_position", "Position"),
    ],
)

FirstDown = NamedTuple(
    "FirstDown", [("yards", int), ("ticks", int), ("play", int), ("best_play", int)]
)

# `costs` sums the costs of all mistakes by (yards, ticks).
Review = NamedTuple(
    "Review",
    [
        ("win_rate", float),
        ("mistakes", "list[Mistake]"),
        ("other_count", int),
        ("other_cost", float),
        ("costs", "dict[tuple[int, int], float]"),
        ("game", "list[GameStep]"),
        ("first_downs", "list[FirstDown]"),
    ],
)

# The mean regret of several trials at one budget, and its 95% interval.
CurvePoint = NamedTuple(
    "CurvePoint",
    [
        ("learner", str),
        ("budget", float),
        ("regret", float),
        ("low", "float | None"),
        ("high", "float | None"),
    ],
)


class TrialOptions:
    """How to train and score. Exactly one of `seconds` and `step_budget` is given."""

    def __init__(
        self,
        model: "NFLStrategy",
        seconds: "float | None" = None,
        step_budget: "int | None" = None,
        seed: "int | None" = None,
        ablation: "str | None" = None,
        review_mistakes: bool = False,
        review_first_downs: bool = False,
    ) -> None:
        self.model, self.seconds, self.step_budget = model, seconds, step_budget
        self.seed, self.ablation = seed, ablation
        self.review_mistakes, self.review_first_downs = review_mistakes, review_first_downs


class TrialResult:
    """One trial's measurements so far. A finished trial has a `win_rate` or a `fault`."""

    def __init__(self) -> None:
        self.stage = "starting"
        self.fault = self.traceback = ""
        self.win_rate = None  # type: float | None
        self.simulation_reason = ""  # Empty if `win_rate` is exact.
        self.simulated_game_count = 0
        self.training_seconds = None  # type: float | None
        self.training_megabytes = 0.0
        self.was_machine_busy = False
        self.untimed_work = []  # type: list[str]
        self.mean_microseconds = None  # type: float | None
        self.slowest_microseconds = 0.0
        self.slowest_position = None  # type: Position | None
        self.review = None  # type: Review | None
