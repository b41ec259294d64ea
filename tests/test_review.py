"""The review of a policy's mistakes."""

import json

import game_families
import narration
import pytest
import regret
import review
from helpers import PYTHON_OPTION, run_tool, write_files
from hypothesis import given, settings
from hypothesis import strategies as st

import nfl_model
from nfl_model import TURNOVER, ExactSolver, NFLStrategy, make_gain


def solve_values(model):
    solver = ExactSolver(model)
    values = solver.compute_values()
    return {position: values[node] for position, node in solver.nodes.items()}


@given(st.integers(0, 10**6), st.sampled_from(["fresh", "thinking"]), st.integers(1, 6))
@settings(max_examples=40)
def test_the_costs_add_up_to_the_regret_and_the_largest_come_first(seed, family, ticks):
    def policy(position):
        return hash((seed, position)) % 3

    model = game_families.build_model(f"{family}:3:{seed}")
    model.initial_position = lambda: (30, 4, 10, ticks)
    result = regret.review_policy(ExactSolver(model, policy), solve_values(model))
    win_rate, costs = nfl_model.exact_win_rate(model, policy), [m.cost for m in result.mistakes]
    expected = pytest.approx(nfl_model.best_win_rate(model) - win_rate, abs=1e-9)
    assert result.win_rate == pytest.approx(win_rate)
    assert sum(costs) + result.other_cost == expected
    assert sum(result.costs.values()) == expected
    assert costs == sorted(costs, reverse=True)
    assert result.other_cost <= result.other_count * min(costs, default=0) + 1e-12


def test_lost_positions_are_omitted_and_a_tie_is_not_a_mistake():
    plays = [[[make_gain(10, 1), make_gain(10, 2)]]] * 2
    model = NFLStrategy(plays, [0.5, 0.5], start=(30, 4, 10, 3))
    first_downs = regret.list_first_downs(model, solve_values(model), lambda _: 1)
    assert sorted(first_downs) == [(10, 1, 1, 1), (20, 2, 1, 1), (30, 3, 1, 1)]
    assert regret.review_policy(ExactSolver(model, lambda _: 1), solve_values(model)).mistakes == []


def test_a_game_names_the_defense_that_gave_each_outcome():
    model = NFLStrategy([[[make_gain(3 + defense, 1)] for defense in range(3)]], [1])
    steps = regret.play_game(model, solve_values(model), lambda position: 0)
    assert [step.outcome[0] - 3 for step in steps] == [step.defense for step in steps]


@pytest.mark.parametrize(
    ("position", "outcome", "expected"),
    [
        ((43, 3, 7, 13), (7, 1, 0), "2nd and 7, 43 yards to go, 1:05 left: gain of 7, first down"),
        ((1, 1, 1, 1), make_gain(1, 1), "4th and goal, 1 yard to go, 0:05 left: touchdown"),
        ((50, 1, 2, 9), make_gain(-1, 1), "loss of 1, turnover on downs"),
        ((50, 4, 10, 1), make_gain(0, 1), "no gain, time runs out"),
        ((98, 4, 10, 9), make_gain(-2, 1), "safety"),
        ((50, 4, 10, 9), TURNOVER, "left: turnover"),
    ],
)
def test_steps_are_described_in_football_terms(position, outcome, expected):
    model = nfl_model.make_balanced_game()
    text = narration.describe_outcome(model, position, outcome, model.advance(position, outcome))
    assert f"{narration.describe_position(model, position)}: {text}".endswith(expected)


def test_the_command_on_a_game_with_a_known_answer(tmp_path, capsys):
    playbook = {
        "plays": [[[[9, 1, False], [0, 1, True]]], [[[9, 1, False]] * 2]],
        "probabilities": [0.75, 0.25],
        "start": [5, 4, 5, 1],
        "names": ["$\\bad$", "_sure"],
    }
    source = "def q_learn(model, limit): return lambda position: 0"
    write_files(tmp_path, {"game.json": json.dumps(playbook), "qfl.py": source})
    options = "--learner", tmp_path, "--picture", tmp_path / "calls.svg", *PYTHON_OPTION
    assert run_tool(review, review.run_review, tmp_path / "game.json", 1, *options) == 0
    out = " ".join(capsys.readouterr().out.split())
    mistake = "1st and goal, 5 yards to go, 0:05 left: called $\\bad$, best is _sure"
    assert f"0.250000 100.00% 0.2500 {mistake}" in out
    assert "_sure 100.0%, $\\bad$ 75.0%" in out
    assert "_sure" in (tmp_path / "calls.svg").read_text()
