"""What the learner learns, on budgets of steps so that no test depends on timing."""

import gc
import itertools
import pickle
import random
import sys
import threading

import game_families
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nfl_model
import qfl
from nfl_model import START, TURNOVER, NFLStrategy, make_gain


def train_policy(model, steps, seed=0):
    return qfl.train(model, qfl.Steps(steps), seed)


def compute_regret(model, policy):
    return nfl_model.best_win_rate(model) - nfl_model.exact_win_rate(model, policy)


nonterminal_positions = st.tuples(
    st.integers(1, 500), st.integers(1, 6), st.integers(1, 200), st.integers(1, 1000)
)


@pytest.fixture(scope="module")
def trained_policy():
    random.seed(0)
    return train_policy(nfl_model.make_balanced_game(), 50000)


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_finds_the_best_of_three_last_plays(order):
    score, miss = make_gain(10, 1), make_gain(0, 1)
    plays = [[[score] * (5 + 2 * rank) + [miss] * (5 - 2 * rank)] for rank in order]
    model = NFLStrategy(plays, [0.1] * 10, start=(10, 4, 10, 1))
    assert train_policy(model, 10000)((10, 4, 10, 1)) == order.index(2)


def test_takes_the_risky_play_only_when_the_clock_requires_it():
    risky, run = [[make_gain(20, 1), TURNOVER]], [[make_gain(5, 1)] * 2]
    for ticks, expected in (4, 1), (1, 0):
        start = (20, 4, 10, ticks)
        assert (
            train_policy(NFLStrategy([risky, run], [0.5, 0.5], start=start), 20000)(start)
            == expected
        )


@pytest.mark.parametrize("family", ["fresh", "three-downs", "zero-ticks", "red-zone", "thinking"])
def test_closes_most_of_the_gap_between_fixed_and_optimal_play(family):
    model = game_families.build_model(f"{family}:3:100")
    solver = nfl_model.ExactSolver(model)
    best, fixed = solver.compute_best_win_rate(), max(map(solver.compute_fixed_win_rate, range(3)))
    assert best - nfl_model.exact_win_rate(model, train_policy(model, 150000)) < (best - fixed) / 4


@pytest.mark.parametrize("play_count", [1, 2, 4, 34])
def test_any_number_of_plays_from_another_start(play_count):
    model = NFLStrategy(*game_families.generate_playbook(7, play_count), start=(30, 2, 6, 6))
    assert compute_regret(model, train_policy(model, 150000)) < 0.02


def test_more_steps_play_better():
    model = nfl_model.make_passing_game()
    short_rate, long_rate = (
        nfl_model.exact_win_rate(model, train_policy(model, n)) for n in (3000, 300000)
    )
    assert short_rate < long_rate
    assert long_rate > nfl_model.best_win_rate(model) - 0.03


class StrictModel:
    """The public methods alone, and only for non-terminal positions that the model produced."""

    def __init__(self, model):
        produced, calls = {model.initial_position()}, []

        def result(position, play):
            assert position in produced
            assert not model.game_over(position)
            calls.append(play)
            next_position, outcome = model.result(position, play)
            produced.add(next_position)
            return next_position, outcome

        def win(position):
            assert model.game_over(position)
            return model.win(position)

        self.public = {
            "initial_position": model.initial_position,
            "offensive_playbook_size": model.offensive_playbook_size,
            "game_over": model.game_over,
            "result": result,
            "win": win,
            "calls": calls,
        }

    def __getattribute__(self, name):
        assert not name.startswith("_")
        return object.__getattribute__(self, "public")[name]


def test_uses_the_public_interface_for_exactly_its_steps_and_never_after():
    model = StrictModel(nfl_model.make_balanced_game())
    policy = train_policy(model, 12345)
    assert len(model.calls) == 12345
    object.__getattribute__(model, "public").clear()
    assert policy(START) in range(3)


def test_a_seed_and_a_count_of_steps_repeat_exactly():
    def compute_win_rate(seed):
        random.seed(1)
        model = nfl_model.make_balanced_game()
        return nfl_model.exact_win_rate(model, train_policy(model, 20000, seed))

    assert compute_win_rate(5) == compute_win_rate(5) != compute_win_rate(6)


def test_does_not_change_interpreter_state(capsys):
    class DeterministicModel(NFLStrategy):
        def result(self, position, play):
            return self.advance(position, make_gain(5, 1)), make_gain(5, 1)

    def get_state():
        thresholds = getattr(gc, "get_threshold", tuple)()  # PyPy has none.
        settings = gc.isenabled(), thresholds, sys.getrecursionlimit()
        return random.getstate(), threading.active_count(), settings

    before = get_state()
    train_policy(DeterministicModel(*game_families.generate_playbook(0)), 5000, seed=None)
    assert get_state() == before
    assert capsys.readouterr() == ("", "")


@given(nonterminal_positions)
def test_the_policy_is_legal_and_deterministic_anywhere(trained_policy, position):
    play = trained_policy(position)
    assert type(play) is int
    assert 0 <= play < 3
    assert trained_policy(position) == play


def test_full_tables_stop_growing_and_learning_continues(monkeypatch):
    monkeypatch.setattr(qfl, "MAX_POSITIONS", 2300)
    model = nfl_model.make_passing_game()
    weights = qfl.learn_weights(model, qfl.Steps(300000), seed=0)
    assert len(weights) == 2000
    assert compute_regret(model, qfl.make_policy(weights)) < 0.06


def test_a_new_row_in_the_feature_table_is_trained_and_read(monkeypatch):
    class ParityModel(NFLStrategy):
        """One step, won by the play that equals the yards' last bit."""

        def initial_position(self):
            return random.randrange(100, 10**6), 4, 10, 1

        def result(self, position, play):
            return (position[0] * (play != position[0] % 2), 4, 10, 0), TURNOVER

    def extract_features(position, extract_old=qfl.extract_features):
        return [*extract_old(position), (("parity", position[0] % 2), 0.01, 0.1)]

    monkeypatch.setattr(qfl, "extract_features", extract_features)
    policy = train_policy(ParityModel([[[TURNOVER]]] * 2, [1]), 5000)
    assert [policy((yards, 4, 10, 1)) for yards in range(5000, 5020)] == [0, 1] * 10


def test_pickled_weights_give_the_same_policy_and_name_their_tiles():
    model = nfl_model.make_balanced_game()
    weights = qfl.learn_weights(model, qfl.Steps(5000), seed=0)
    policies = [qfl.make_policy(w) for w in (weights, pickle.loads(pickle.dumps(weights)))]
    assert len({nfl_model.exact_win_rate(model, policy) for policy in policies}) == 1
    assert vars(weights["yards, ticks", 80, 24]).keys() == {"row", "greedy_play"}
    assert len(weights["position", 80, 4, 10, 24].row) == 4


def test_weights_pickled_by_release_3_0_still_load():
    stored = b"(d(Vbias\ntccopy_reg\n_reconstructor\n(cqfl\nTile\nc__builtin__\nobject\nNtR"
    stored += b"(dVrow\n(lF0.0\naF0.1\naF-0.2\nasVgreedy_play\nI1\nsbs."
    play, rows = qfl.find_greedy_play(pickle.loads(stored), START)
    assert (play, rows) == (1, [[0.0, 0.1, -0.2]])


def test_the_policy_is_a_closure_over_the_weights_alone(trained_policy):
    (cell,) = trained_policy.__closure__
    assert {type(tile) for tile in cell.cell_contents.values()} == {qfl.Tile}
