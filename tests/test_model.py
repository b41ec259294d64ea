"""The stand-in's rules, its playbooks and the solver."""

import functools
import itertools
import math
import random
import re
import zlib
from collections import Counter

import game_families
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import nfl_model
from nfl_model import START, TURNOVER, ExactSolver, NFLStrategy, Odds, YardstickError, make_gain


def compute_fixed_rates(model):
    solver = ExactSolver(model)
    return [solver.compute_fixed_win_rate(play) for play in range(model.offensive_playbook_size())]


@functools.cache
def solve_recursively(model, position):
    """An independent reference: plain recursion, with no merging of outcomes."""
    if model.game_over(position):
        return model.win(position)
    odds = model.odds(position)
    return max(
        sum(
            probability / len(rows) * solve_recursively(model, model.advance(position, outcome))
            for row in rows
            for outcome, probability in zip(row, odds.prob, strict=True)
        )
        for rows in odds.plays
    )


@pytest.mark.parametrize(
    ("position", "outcome", "expected", "over", "won"),
    [
        ((80, 4, 10, 24), make_gain(3, 2), (77, 3, 7, 22), False, False),
        ((80, 4, 10, 24), make_gain(-5, 0), (85, 3, 15, 24), False, False),
        ((80, 1, 10, 24), make_gain(10, 2), (70, 4, 10, 22), False, False),
        ((18, 2, 10, 9), make_gain(12, 2), (6, 4, 6, 7), False, False),
        ((80, 1, 10, 24), make_gain(9, 2), (71, 4, 1, 0), True, False),
        ((80, 3, 7, 1), make_gain(3, 4), (77, 2, 4, 0), True, False),
        ((5, 3, 5, 20), (30, 2, True), (5, 3, 5, 0), True, False),
        ((95, 3, 25, 20), make_gain(-5, 2), (99, 4, 10, 0), True, False),
        ((95, 3, 25, 20), make_gain(-4, 2), (99, 2, 29, 18), False, False),
        ((5, 1, 5, 1), make_gain(6, 3), (0, 4, 0, 0), True, True),
        ((5, 1, 5, 9), make_gain(5, 2), (0, 4, 0, 7), True, True),
    ],
)
def test_rules(position, outcome, expected, over, won):
    model = NFLStrategy([[[outcome]]], [1.0])
    assert model.result(position, 0) == (expected, outcome)
    assert (model.game_over(expected), model.win(expected)) == (over, won)


@pytest.mark.parametrize("play", [-1, 3])
def test_a_play_outside_the_playbook_is_refused(play):
    with pytest.raises(ValueError, match="not in the playbook"):
        nfl_model.make_balanced_game().result(nfl_model.START, play)


def test_defenses_are_uniform_and_outcomes_follow_the_probabilities():
    model = NFLStrategy(
        [[[make_gain(1, 1), make_gain(2, 1)], [make_gain(3, 1), make_gain(4, 1)]]], [0.8, 0.2]
    )
    counts = Counter(model.result(nfl_model.START, 0)[1][0] for _ in range(20000))
    fractions = [counts[yards] / 20000 for yards in (1, 2, 3, 4)]
    assert fractions == pytest.approx([0.4, 0.1, 0.4, 0.1], abs=0.012)


def test_solver_on_a_game_with_a_known_answer():
    # Two steps from the 10. Play 0 always gains 4; play 1 gains 6 or 10, or loses the ball.
    plays = [[[make_gain(4, 1)] * 3], [[make_gain(6, 1), make_gain(10, 1), TURNOVER]]]
    model = NFLStrategy(plays, [0.5, 0.2, 0.3], start=(10, 4, 10, 2))
    assert compute_fixed_rates(model) == [0, pytest.approx(0.2 + 0.5 * 0.7)]
    assert nfl_model.best_win_rate(model) == pytest.approx(0.2 + 0.5 * 1.0)
    assert ExactSolver(model).compute_random_win_rate() == pytest.approx(
        (0.35 + 0.2 + 0.5 * 0.85) / 2
    )


@pytest.mark.parametrize(
    "name",
    ["model:0", "model:3", "three-downs:3:0", "zero-ticks:3:0", "red-zone:3:0", "thinking:3:0"],
)
def test_solver_agrees_with_simulation(name):
    def policy(position):
        return sum(position) % 3

    model, game_count = game_families.build_model(name), 5000
    exact = nfl_model.exact_win_rate(model, policy)
    assert model.simulate(policy, game_count) == pytest.approx(exact, abs=2 / math.sqrt(game_count))


@given(st.integers(0, 10**6), st.integers(1, 4), st.integers(1, 30), st.integers(1, 5))
def test_no_policy_beats_the_best(seed, play_count, yards, ticks):
    playbook = game_families.generate_playbook(seed, play_count)
    model = NFLStrategy(*playbook, start=(yards, 4, min(10, yards), ticks))
    best = nfl_model.best_win_rate(model)
    assert best == pytest.approx(solve_recursively(model, model.initial_position()))
    arbitrary = nfl_model.exact_win_rate(model, lambda p: hash((seed, p)) % play_count)
    assert max(arbitrary, ExactSolver(model).compute_random_win_rate()) <= best + 1e-12


def test_a_game_without_a_running_clock_still_ends():
    model = NFLStrategy([[[make_gain(10, 0), make_gain(0, 0)]]], [0.5, 0.5])
    assert nfl_model.best_win_rate(model) == pytest.approx((1 - 0.5**4) ** 8)


@pytest.mark.parametrize(("name", "best", "fixed"), [("0", 0.53, 0.38), ("1", 0.48, 0.285)])
def test_models_match_the_assignment(name, best, fixed):
    model = nfl_model.load_model(name)
    assert (model.offensive_playbook_size(), model.defensive_playbook_size()) == (3, 3)
    solver = ExactSolver(model)
    rates = [solver.compute_fixed_win_rate(play) for play in range(3)]
    assert solver.compute_best_win_rate() == pytest.approx(best, abs=0.005)
    assert max(rates) == rates[2] == pytest.approx(fixed, abs=0.005)


def test_mixing_plays_wins_the_full_game():
    model = nfl_model.load_model("2")
    assert (len(set(model.names)), model.defensive_playbook_size()) == (34, 12)
    short = NFLStrategy(model.odds(START).plays, model.odds(START).prob, start=(35, 4, 10, 7))
    assert nfl_model.best_win_rate(short) > max(compute_fixed_rates(short)) + 0.1


@pytest.mark.skipif(
    not game_families.COURSE_DIRECTORY.is_dir(), reason="needs the course's playbooks"
)
@pytest.mark.parametrize(
    ("number", "best", "play_2", "random_play"),
    [(0, 0.529781, 0.379869, 0.327752), (1, 0.482811, 0.283189, 0.138544)],
)
def test_the_course_playbooks_give_the_course_figures(number, best, play_2, random_play):
    model = game_families.build_model(f"course:{number}")
    solver = ExactSolver(model)
    assert solver.compute_best_win_rate() == pytest.approx(best, abs=1e-6)
    assert solver.compute_fixed_win_rate(2) == pytest.approx(play_2, abs=1e-6)
    assert solver.compute_random_win_rate() == pytest.approx(random_play, abs=1e-6)


def test_the_first_call_that_matches_is_used_with_inclusive_ranges():
    calls = [({"downs": (1, 2), "distance": (7, 99)}, [0, 1, 0]), ({"ticks": (1, 5)}, [0, 0, 2])]
    plays = [[[make_gain(yards, 1)] for yards in range(3)]]
    model = NFLStrategy(plays, [1], defense_calls=[*calls, ({}, [5, 0, 0])])
    expected = {(50, 2, 7, 5): 1, (50, 2, 6, 5): 2, (50, 3, 7, 5): 2, (50, 3, 7, 6): 0}
    for position, defense in expected.items():
        assert {model.result(position, 0)[1][0] for _ in range(50)} == {defense}


def test_weights_are_relative_in_play_and_in_the_solver():
    plays, calls = [[[make_gain(9, 1)], [make_gain(9, 1)], [TURNOVER]]], [({}, [3, 0, 1])]
    model = NFLStrategy(plays, [1], start=(5, 4, 5, 1), defense_calls=calls)
    assert nfl_model.best_win_rate(model) == 0.75
    assert model.simulate(lambda position: 0, 10000) == pytest.approx(0.75, abs=0.015)


def test_huge_gains_and_times_merge_without_changing_the_answer():
    rng = random.Random(0)
    ranges = [(-300, 300, 40), (-4, 9, 2)] * 10
    plays = [
        [[make_gain(rng.randint(a, b), rng.randint(1, t)) for a, b, t in ranges]] for _ in range(2)
    ]
    model = NFLStrategy(plays, [0.05] * 20, start=(30, 4, 10, 5))
    assert nfl_model.best_win_rate(model) == pytest.approx(solve_recursively(model, (30, 4, 10, 5)))


def test_overriding_odds_changes_play_and_the_solver_alike():
    class TouchdownModel(NFLStrategy):
        touchdown_odds = Odds([[[make_gain(80, 1)]]], [1])

        def odds(self, position):
            return self.touchdown_odds

    model = TouchdownModel([[[TURNOVER]]], [1])
    assert model.simulate(lambda position: 0, 5) == nfl_model.best_win_rate(model) == 1


class OwnResultModel(NFLStrategy):
    def result(self, position, play):
        return self.advance(position, make_gain(80, 1)), make_gain(80, 1)


class ReplayModel(NFLStrategy):
    def advance(self, position, outcome):
        return position if outcome[2] else super().advance(position, outcome)


class CyclicModel(NFLStrategy):
    def advance(self, position, outcome):
        return (79 if position[0] != 79 else 78, *position[1:])


class RandomStartModel(NFLStrategy):
    def initial_position(self):
        return random.choice([20, 30]), 4, 10, 5


@pytest.mark.parametrize(
    ("model_class", "cause"),
    [
        (OwnResultModel, "own `result`"),
        (ReplayModel, "cycle"),
        (CyclicModel, "cycle"),
        (RandomStartModel, "random"),
    ],
)
def test_a_model_that_the_solver_cannot_handle_is_refused(model_class, cause):
    model = model_class([[[make_gain(9, 1), TURNOVER]]], [0.5, 0.5])
    with pytest.raises(YardstickError, match=cause):
        nfl_model.best_win_rate(model)
    with pytest.raises(YardstickError, match=cause):
        nfl_model.exact_win_rate(model, lambda position: 0)


def test_a_random_or_illegal_policy_is_refused():
    with pytest.raises(nfl_model.InconsistentPolicyError):
        nfl_model.exact_win_rate(
            nfl_model.make_balanced_game(), lambda position: random.randrange(3)
        )
    with pytest.raises(nfl_model.IllegalPlayError):
        nfl_model.exact_win_rate(nfl_model.make_balanced_game(), lambda position: -1)


def test_a_policy_with_memory_is_refused():
    queries = []

    def policy(position):
        queries.append(position)
        return int(len(queries) > 100)

    with pytest.raises(nfl_model.InconsistentPolicyError, match="two plays for"):
        nfl_model.exact_win_rate(nfl_model.make_balanced_game(), policy)


def test_a_large_game_is_refused_before_its_graph_is_built():
    rng, fractions = random.Random(0), []
    row = [make_gain(rng.randint(-60, 60), rng.randint(0, 360)) for _ in range(5000)]
    model = NFLStrategy([[row]], [1 / 5000] * 5000, start=(80, 4, 10, 360))
    with pytest.raises(YardstickError, match="too large"):
        ExactSolver(model, None, fractions.append)
    assert fractions == []


@given(st.integers(0, 10**6), st.integers(1, 60), st.booleans())
@settings(max_examples=30)
def test_a_game_is_refused_exactly_when_it_exceeds_the_limit(seed, tick_scale, has_calls):
    plays, prob = game_families.generate_playbook(seed, 2, 2)
    plays = game_families.map_outcomes(plays, lambda yards, ticks: (yards, ticks * tick_scale))
    calls = [({"ticks": (1, 3 * tick_scale)}, [1, 0]), ({}, [0, 1])] if has_calls else []
    model = NFLStrategy(plays, prob, start=(40, 4, 10, 6 * tick_scale), defense_calls=calls)
    position_count, fractions = len(ExactSolver(model).nodes), []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(nfl_model, "MAX_POSITIONS", position_count)
        assert len(ExactSolver(model).nodes) == position_count
        patch.setattr(nfl_model, "MAX_POSITIONS", position_count - 1)
        with pytest.raises(YardstickError, match="too large"):
            ExactSolver(model, None, fractions.append)
    assert fractions == []


@pytest.mark.parametrize(("limit", "maximum"), [("MAX_EDGES", 3 * 2), ("MAX_TERMS", 3 * 3)])
def test_the_limits_count_distinct_outcomes_and_each_plays_outcomes(monkeypatch, limit, maximum):
    plays = [[[make_gain(1, 1), make_gain(2, 1)]], [[make_gain(1, 1)] * 2]]
    model = NFLStrategy(plays, [0.5, 0.5], start=(9, 4, 9, 2))  # Three positions.
    monkeypatch.setattr(nfl_model, limit, maximum)
    assert nfl_model.best_win_rate(model) == 0
    monkeypatch.setattr(nfl_model, limit, maximum - 1)
    with pytest.raises(YardstickError, match=f"over {maximum - 1} positions times"):
        nfl_model.best_win_rate(model)


def test_the_course_keywords_work():
    model = NFLStrategy(plays=[[[make_gain(80, 1)]]], prob=[1])
    position, _ = model.result(pos=START, offensive_play=0)
    assert (model.game_over(pos=position), model.win(pos=position)) == (True, True)
    assert model.simulate(policy=lambda position: 0, n=3) == 1
    assert model.step_count == 4


def test_a_model_with_its_own_generator_ignores_the_global_one():
    def draw_outcomes():
        model = nfl_model.load_model(3)
        model.rng, state = random.Random(1), random.getstate()
        outcomes = [model.result(START, 20) for _ in range(30)]
        assert random.getstate() == state
        random.random()
        return outcomes

    assert draw_outcomes() == draw_outcomes()


@pytest.mark.parametrize("position", [(10, 1, 3, 4), (20, 2, 7, 9)])
def test_both_bounds_of_every_field_are_inclusive(position):
    when = {"yards": (10, 20), "downs": (1, 2), "distance": (3, 7), "ticks": (4, 9)}
    model = NFLStrategy([[[TURNOVER]] * 2], [1], defense_calls=[(when, [1, 0]), ({}, [0, 1])])
    assert model.odds(position).weights == [1, 0]
    for field in range(4):
        outside = list(position)
        outside[field] += -1 if position[0] == 10 else 1
        assert model.odds(tuple(outside)).weights == [0, 1]


@pytest.mark.parametrize(
    ("name", "play", "expected"),
    [(0, 2, 0.380389), (1, 2, 0.285847), (2, 20, 0.266733), (3, 20, 0.327838)],
)
def test_the_built_in_models_keep_their_win_rates(name, play, expected):
    rate = nfl_model.exact_win_rate(nfl_model.load_model(name), lambda position: play)
    assert rate == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(("name", "checksum"), [(0, 4044854140), (1, 1871410334), (2, 143638198)])
def test_the_built_in_playbooks_are_the_released_ones(name, checksum):
    odds = nfl_model.load_model(name).odds(START)
    assert zlib.crc32(repr((odds.plays, [round(p, 9) for p in odds.prob])).encode()) == checksum


def test_latency_is_the_fastest_pass_in_microseconds(monkeypatch):
    durations = itertools.chain([1e-3] * 4, itertools.repeat(2e-6))
    elapsed = [0.0]
    monkeypatch.setattr(nfl_model, "get_cpu_time", lambda: sum(elapsed))
    latency = nfl_model.measure_latency(lambda _: elapsed.append(next(durations)), [START] * 4)
    assert latency == pytest.approx(2)


@pytest.mark.parametrize(
    ("prob", "weights", "message"),
    [
        ([0.5, 0.2], [], "probabilities must sum to 1, not 0.7"),
        ([1.0], [], "plays[0][0] has 2 outcomes, but prob has 1 entries"),
        ([0.5, 0.5], [1, 1], "plays[0] has 1 rows, but weights has 2 entries"),
    ],
)
def test_lists_of_mismatched_lengths_are_refused(prob, weights, message):
    with pytest.raises(nfl_model.PlaybookError, match=re.escape(message)):
        Odds([[[make_gain(1, 1), make_gain(2, 1)]]], prob, weights=weights)
