"""Generated playbooks and rule variants, to measure learners on games outside their tuning."""

import json
import random
from pathlib import Path

from nfl_model import INCOMPLETE, START, TURNOVER, NFLStrategy, Odds, load_model, make_gain

TYPE_CHECKING = False  # Workers unpickle these models, so this runs on Python 3.5.
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from nfl_model import Outcome, Plays, Position

    Playbook = tuple[Plays, Sequence[float]]

COURSE_DIRECTORY = Path(__file__).resolve().parents[2] / "shared" / "course"


def draw_outcome(rng: random.Random, depth: float) -> "Outcome":
    """Draw an outcome for a play of `depth` 0 (a safe run) to 1 (a long pass)."""
    draw = rng.random()
    if draw < 0.01 + 0.08 * depth:
        return TURNOVER
    if draw < 0.08 + 0.12 * depth:
        return make_gain(-rng.randint(1, 3 + int(7 * depth)), rng.randint(3, 4))
    if draw < 0.08 + 0.58 * depth**0.5:
        return INCOMPLETE
    yards = max(1, round(rng.lognormvariate(1.75 + 1.5 * depth, 0.55 - 0.2 * depth)))
    return make_gain(yards, 2 + (yards > 18) + (rng.random() < 0.15))


def generate_playbook(seed: int, play_count: int = 3, defense_count: int = 3) -> "Playbook":
    """Return (plays, probabilities), the same for the same arguments."""
    rng = random.Random(seed)
    depths = [play / max(1, play_count - 1) for play in range(play_count)]
    rng.shuffle(depths)
    plays = [
        [[draw_outcome(rng, depth) for _ in range(5)] for _ in range(defense_count)]
        for depth in depths
    ]
    weights = [rng.uniform(1, 8) for _ in range(5)]
    return plays, [weight / sum(weights) for weight in weights]


class ThreeDowns(NFLStrategy):
    DOWNS = 3


class LongField(NFLStrategy):
    FIELD_YARDS = 150


class RedZone(NFLStrategy):
    """Inside the 25 every gain is halved, so outcomes depend on the position."""

    def __init__(self, plays: "Plays", prob: "Sequence[float]") -> None:
        super().__init__(plays, prob)
        halved = map_outcomes(plays, lambda yards, ticks: (min(yards, (yards + 1) // 2), ticks))
        self.red_zone_odds = Odds(halved, prob)

    def odds(self, position: "Position") -> Odds:
        return self.red_zone_odds if position[0] <= 25 else super().odds(position)


def map_outcomes(plays: "Plays", edit: "Callable[[int, int], tuple[int, int]]") -> "Plays":
    """Return the plays with each outcome's yards and ticks passed through `edit`."""
    return [[[(*edit(y, t), turnover) for y, t, turnover in row] for row in play] for play in plays]


def make_zero_ticks_game(plays: "Plays", prob: "Sequence[float]") -> NFLStrategy:
    """Short plays take no time."""
    edited_plays = map_outcomes(plays, lambda yards, ticks: (yards, 0 if yards <= 4 else ticks))
    return NFLStrategy(edited_plays, prob, start=(*START[:3], 16))


def make_rare_wins_game(plays: "Plays", prob: "Sequence[float]") -> NFLStrategy:
    """Gains and losses are a third of the usual."""
    return NFLStrategy(map_outcomes(plays, lambda yards, ticks: (int(yards / 3), ticks)), prob)


def make_situational_game(plays: "Plays", prob: "Sequence[float]") -> NFLStrategy:
    """A different third of the defenses is favored late, on short yardage, and otherwise."""
    situations = [{"ticks": (1, 8)}, {"distance": (1, 4)}, {}]
    calls = [
        (when, [6 if defense % 3 == i else 1 for defense in range(len(plays[0]))])
        for i, when in enumerate(situations)
    ]
    return NFLStrategy(plays, prob, defense_calls=calls)


def get_course_path(number: int) -> Path:
    return COURSE_DIRECTORY / "model{}.json".format(number)


def make_shuffled_course_game(seed: int) -> NFLStrategy:
    """Return three of the course's six plays, with its probabilities shuffled."""
    rng = random.Random(seed)
    playbooks = [json.loads(get_course_path(number).read_text()) for number in (0, 1)]
    prob = rng.choice(playbooks)["probabilities"]
    rng.shuffle(prob)
    return NFLStrategy(rng.sample(playbooks[0]["plays"] + playbooks[1]["plays"], 3), prob)


# Each family turns a generated playbook into a model.
FAMILIES = {
    "fresh": NFLStrategy,
    "three-downs": lambda plays, prob: ThreeDowns(plays, prob, start=(80, 3, 10, 24)),
    "long-field": lambda plays, prob: LongField(plays, prob, start=(120, 4, 10, 36)),
    "zero-ticks": make_zero_ticks_game,
    "red-zone": RedZone,
    "thinking": make_situational_game,
    "rare-wins": make_rare_wins_game,
}  # type: dict[str, Callable[[Plays, Sequence[float]], NFLStrategy]]
DEFENSE_COUNTS = {3: 3, 34: 12, 200: 12}  # By the number of plays.


def build_model(name: str) -> NFLStrategy:
    """Return the model for "model:0", "course:0", "dealt-anew:SEED" or "FAMILY:PLAYS:SEED"."""
    family, *numbers = name.split(":")
    number = int(numbers[-1])
    if family == "model":
        return load_model(str(number))
    if family == "course":
        return load_model(str(get_course_path(number)))
    if family == "dealt-anew":
        return make_shuffled_course_game(number)
    play_count = int(numbers[0])
    return FAMILIES[family](*generate_playbook(number, play_count, DEFENSE_COUNTS[play_count]))
