"""Models that a grader might hide. None may break the learner."""

import random

import game_families
import pytest

import nfl_model
import qfl
from nfl_model import START, TURNOVER, NFLStrategy, make_gain

MODEL_0 = nfl_model.make_balanced_game().odds(START)
SHORT_START = 40, 4, 10, 10
STALL = make_gain(0, 0)


def train_policy(model, steps):
    return qfl.train(model, qfl.Steps(steps), seed=0)


def simulate_win_rate(model, policy, game_count=3000):
    """Simulate, and fail on a game that does not end."""
    win_count = 0
    for _ in range(game_count):
        position, step_count = model.initial_position(), 0
        while not model.game_over(position):
            position, step_count = model.result(position, policy(position))[0], step_count + 1
            assert step_count < 1000
        win_count += model.win(position)
    return win_count / game_count


STALLS = {
    "replays the down": lambda y, downs, distance, ticks: (y, downs, distance, ticks),
    "gives a tick back": lambda y, downs, distance, ticks: (y, downs, distance, ticks + 1),
    "up to a cap": lambda y, downs, distance, ticks: (y, downs, distance, min(ticks + 1, 10)),
    "near the goal only": lambda y, downs, distance, ticks: (
        (y, downs, distance, ticks) if y < 20 else (y - 9, 4, 10, ticks - 1)
    ),
}


class StallingModel(NFLStrategy):
    def __init__(self, plays, stall):
        super().__init__(plays, MODEL_0.prob, start=SHORT_START)
        self.stall = stall

    def advance(self, position, outcome):
        return self.stall(*position) if outcome == STALL else super().advance(position, outcome)


@pytest.fixture(scope="module")
def plain_best_rate():
    return nfl_model.best_win_rate(NFLStrategy(MODEL_0.plays, MODEL_0.prob, start=SHORT_START))


@pytest.mark.parametrize("stall", STALLS)
@pytest.mark.parametrize("steps", [1000, 50000])
def test_a_stalling_play_is_never_called_forever(plain_best_rate, stall, steps):
    model = StallingModel([[[STALL] * 5] * 3, *MODEL_0.plays], STALLS[stall])
    assert simulate_win_rate(model, train_policy(model, steps)) > (
        plain_best_rate - 0.04 if steps > 1000 else 0
    )


def test_a_stalling_play_is_excluded_from_every_tile():
    model = StallingModel([[[STALL] * 5] * 3, *MODEL_0.plays], STALLS["near the goal only"])
    weights = qfl.learn_weights(model, qfl.Steps(3000), seed=0)
    assert {tile.greedy_play for tile in weights.values()} == {1, 2, 3}


def test_the_last_play_is_never_excluded():
    model = StallingModel([[[STALL] * 5] * 3] * 2, STALLS["replays the down"])
    assert train_policy(model, 1000)(SHORT_START) in range(2)


@pytest.mark.parametrize("replay_probability", [0.02, 0.7])
def test_a_play_that_is_sometimes_replayed_stays_in_use(replay_probability):
    class PenaltyModel(NFLStrategy):
        def result(self, position, play):
            if play > 0 and random.random() < replay_probability:
                return position, STALL
            return super().result(position, play)

    # Replays change no policy's win rate, so the model without them scores the policy.
    plain, penalized = (
        cls(MODEL_0.plays, MODEL_0.prob, start=SHORT_START) for cls in (NFLStrategy, PenaltyModel)
    )
    max_regret = 0.012 if replay_probability < 0.5 else 0.03
    rate = nfl_model.exact_win_rate(plain, train_policy(penalized, 100000))
    assert rate > nfl_model.best_win_rate(plain) - max_regret


def test_a_penalty_that_sometimes_replays_any_play_does_no_harm(plain_best_rate):
    model = StallingModel(
        [[*play, [STALL] * 5] for play in MODEL_0.plays], STALLS["replays the down"]
    )
    assert simulate_win_rate(model, train_policy(model, 50000)) > plain_best_rate - 0.04


def test_rare_wins():
    odds = game_families.build_model("rare-wins:3:1").odds(START)
    model = NFLStrategy(odds.plays, odds.prob, start=(45, 4, 10, 12))
    best = nfl_model.best_win_rate(model)
    assert best < 0.02
    assert nfl_model.exact_win_rate(model, train_policy(model, 150000)) > 0.9 * best


def test_finds_the_riskless_play_in_a_long_game():
    full = nfl_model.make_full_game().odds(START)
    model = NFLStrategy(
        [*full.plays, [[make_gain(3, 2)] * 5] * 12], full.prob, start=(40, 4, 10, 360)
    )
    assert simulate_win_rate(model, train_policy(model, 600000)) > 0.97


class TwoPlayModel(NFLStrategy):
    """Only play 1 can win."""

    def __init__(self, start=(10, 4, 10, 5)):
        super().__init__([[[TURNOVER]], [[make_gain(4, 1)]]], [1], start=start)


@pytest.mark.parametrize("nonterminal_probability", [0.5, 0.01])
def test_trains_when_the_start_is_often_terminal(nonterminal_probability):
    class TerminalStartModel(TwoPlayModel):
        def initial_position(self):
            return 10, 4, 10, 5 * (random.random() < nonterminal_probability)

    budget = qfl.Steps(1000)
    assert qfl.train(TerminalStartModel(), budget, seed=0)((10, 4, 10, 5)) == 1
    assert budget.step_count == 1000


def test_a_game_that_is_always_terminal_needs_no_training():
    assert train_policy(TwoPlayModel(start=(80, 4, 10, 0)), 10**12)(START) in range(2)


@pytest.mark.parametrize("shift", [(0, 4, 2, 0), (2, 0, 0, 3), (0, 5, 6, 0), (50, 50, 50, 50)])
def test_fields_may_be_zero_or_negative(shift):
    def shift_position(position, sign):
        return tuple(field + sign * offset for field, offset in zip(position, shift))

    class ShiftedModel:
        game = TwoPlayModel(start=(2, 4, 2, 3))
        offensive_playbook_size = game.offensive_playbook_size

        def initial_position(self):
            return shift_position(self.game.initial_position(), -1)

        def result(self, position, play):
            next_position, outcome = self.game.result(shift_position(position, 1), play)
            return shift_position(next_position, -1), outcome

        def game_over(self, position):
            return self.game.game_over(shift_position(position, 1))

        def win(self, position):
            return self.game.win(shift_position(position, 1))

    assert simulate_win_rate(ShiftedModel(), train_policy(ShiftedModel(), 1000), game_count=1) == 1
