"""The deadline, on a fake clock that only the model's steps advance."""

import itertools
import math
import sys
from fractions import Fraction
from types import SimpleNamespace

import pytest

import nfl_model
import qfl


class TimedModel:
    """A model whose steps take the given seconds, one after another."""

    def __init__(self, model, durations, monkeypatch):
        self.now = 0.0
        self.model, self.durations = model, iter(durations)
        monkeypatch.setattr(qfl, "time", SimpleNamespace(monotonic=lambda: 5000 + self.now))

    def __getattr__(self, name):
        return getattr(self.model, name)

    def result(self, position, play):
        self.now += next(self.durations)
        return self.model.result(position, play)


class EndlessModel(nfl_model.NFLStrategy):
    """A game that never ends, and that moves by `stride` yards a step."""

    def __init__(self, stride):
        super().__init__([[[nfl_model.INCOMPLETE]]] * 2, [1.0])
        self.stride = stride

    def result(self, position, play):
        return (position[0] + self.stride, *position[1:]), nfl_model.INCOMPLETE

    def game_over(self, position):
        return False


GAMES = {
    "3 plays": nfl_model.make_balanced_game,
    "34 plays": nfl_model.make_full_game,
    "one position": lambda: EndlessModel(0),
    "unbounded positions": lambda: EndlessModel(1),
}


@pytest.mark.parametrize("game", GAMES)
@pytest.mark.parametrize("duration", [1e-3, 1e-2])
@pytest.mark.parametrize("limit", [0.05, 0.3, 1, 9])
def test_uses_nearly_all_of_the_limit_and_no_more(monkeypatch, game, duration, limit):
    model = TimedModel(GAMES[game](), itertools.repeat(duration), monkeypatch)
    qfl.q_learn(model, limit)
    assert (0.95 if limit >= 1 else 0.3) * limit <= model.now <= limit


@pytest.mark.parametrize(("limit", "pause"), [(0.05, 0.014), (0.3, 0.014), (9, 0.25)])
def test_survives_a_pause_at_the_last_moment(monkeypatch, limit, pause):
    duration = limit / 20000
    unpaused = TimedModel(nfl_model.make_balanced_game(), itertools.repeat(duration), monkeypatch)
    qfl.q_learn(unpaused, limit)
    durations = [duration] * (round(unpaused.now / duration) - 2) + [pause] + [duration] * 100
    paused = TimedModel(nfl_model.make_balanced_game(), durations, monkeypatch)
    qfl.q_learn(paused, limit)
    assert unpaused.now + 0.9 * pause < paused.now <= limit


@pytest.mark.parametrize(("limit", "slow_duration"), [(1, 0.005), (9, 0.02)])
@pytest.mark.parametrize("fraction", [0.5, 0.9, 0.96])
def test_is_on_time_when_the_model_suddenly_slows_down(monkeypatch, limit, slow_duration, fraction):
    fast = itertools.repeat(limit / 20000, int(20000 * fraction))
    durations = itertools.chain(fast, itertools.repeat(slow_duration))
    model = TimedModel(nfl_model.make_balanced_game(), durations, monkeypatch)
    qfl.q_learn(model, limit)
    assert 0.95 * limit < model.now <= limit


@pytest.mark.parametrize(("limit", "slow_duration"), [(1, 0.005), (9, 0.02)])
def test_is_on_time_when_the_model_is_slow_near_the_goal(monkeypatch, limit, slow_duration):
    class SlowGoalLineModel(TimedModel):
        def result(self, position, play):
            self.now += slow_duration * (position[0] < 10)
            return super().result(position, play)

    model = SlowGoalLineModel(nfl_model.make_balanced_game(), itertools.repeat(1e-6), monkeypatch)
    qfl.q_learn(model, limit)
    assert 0.95 * limit < model.now <= limit


def test_is_on_time_when_starts_are_slow_and_terminal(monkeypatch):
    class TerminalStartModel(TimedModel):
        def initial_position(self):
            self.now += 0.002
            return 80, 4, 10, 24 * (self.now < 0.1)

    model = TerminalStartModel(nfl_model.make_balanced_game(), itertools.repeat(1e-4), monkeypatch)
    qfl.q_learn(model, 1)
    assert 0.95 < model.now <= 1


def test_a_limit_of_zero_takes_no_step(monkeypatch):
    model = TimedModel(nfl_model.make_balanced_game(), [1.0], monkeypatch)
    assert qfl.q_learn(model, 0)((99, 1, 60, 1)) in range(3)
    assert model.now == 0


def test_any_real_number_is_a_limit(monkeypatch):
    model = TimedModel(nfl_model.make_balanced_game(), itertools.repeat(1e-3), monkeypatch)
    qfl.q_learn(model, Fraction(3, 2))
    assert 1.4 < model.now <= 1.5


@pytest.mark.parametrize("limit", [-1, -1e-9, math.nan, math.inf])
def test_a_limit_out_of_range_is_refused(limit):
    with pytest.raises(ValueError, match="limit must be finite and at least 0"):
        qfl.q_learn(nfl_model.make_balanced_game(), limit)


@pytest.mark.parametrize("limit", ["9", None, True, [9], 1j])
def test_a_limit_that_is_not_a_number_is_refused(limit):
    with pytest.raises(TypeError, match="must be a number"):
        qfl.q_learn(nfl_model.make_balanced_game(), limit)


@pytest.mark.parametrize(("limit", "expected"), [(0.1, qfl.JIT_LAZY), (0.3, qfl.JIT_EAGER)])
def test_the_jit_settings_are_restored_even_after_an_error(monkeypatch, limit, expected):
    calls = []
    jit = SimpleNamespace(set_param=calls.append)
    monkeypatch.setitem(sys.modules, "pypyjit", jit)
    monkeypatch.setattr(sys, "builtin_module_names", ["pypyjit"])

    def fail(*arguments):
        calls.append("train")
        raise KeyboardInterrupt

    monkeypatch.setattr(qfl, "train", fail)
    with pytest.raises(KeyboardInterrupt):
        qfl.q_learn(nfl_model.make_balanced_game(), limit)
    assert calls == [expected, "train", "default"]


def test_an_empty_playbook_is_refused():
    with pytest.raises(ValueError, match="playbook is empty"):
        qfl.q_learn(nfl_model.NFLStrategy([], [1.0]), 1)
