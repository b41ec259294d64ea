"""The reference learners, the benchmark, learning curves, generated playbooks and the kit."""

import json
import random
import subprocess
import sys
from types import SimpleNamespace

import ablations
import baseline
import benchmark
import cli
import game_families
import learning_curve
import linear_baseline
import playbooks
import pytest
import starter_kit
from helpers import (
    ALWAYS_PASS,
    EXAMPLE,
    PYTHON_OPTION,
    make_source,
    read_rows,
    run_tool,
    write_files,
)

import nfl_model
import qfl
from nfl_model import TURNOVER, NFLStrategy, make_gain


@pytest.mark.parametrize("learner", [baseline, linear_baseline])
def test_a_reference_learner_bootstraps_to_the_optimal_policy(learner):
    # Two sure gains win, and only the first one's value depends on the next position's.
    plays = [[[make_gain(20, 1), TURNOVER]], [[make_gain(5, 1)] * 2]]
    model = NFLStrategy(plays, [0.5, 0.5], start=(10, 4, 10, 2))
    policy = learner.train(model, learner.Steps(30000), seed=0)
    assert model.step_count == 30000
    assert nfl_model.exact_win_rate(model, policy) == 1


@pytest.mark.parametrize("learner", [baseline, linear_baseline])
def test_a_reference_learner_stops_at_its_deadline(learner, monkeypatch):
    model = nfl_model.make_balanced_game()
    monkeypatch.setattr(learner, "time", SimpleNamespace(monotonic=lambda: model.step_count / 5000))
    learner.q_learn(model, 1)
    assert 4800 < model.step_count <= 5000


@pytest.mark.parametrize("part", list(ablations.ABLATIONS)[1:])
def test_each_ablation_changes_the_weights(part, monkeypatch):
    def learn_bias():
        random.seed(0)
        return qfl.learn_weights(nfl_model.make_balanced_game(), qfl.Steps(1000), 0)["bias",].row

    original = learn_bias()
    for name in ablations.ABLATIONS[part](qfl):
        monkeypatch.setattr(qfl, name, getattr(qfl, name))  # So that it is restored.
    ablations.apply_ablation(part, qfl)
    assert learn_bias() != original


def test_an_ablation_of_a_missing_name_fails():
    with pytest.raises(AttributeError, match="EPSILON"):
        ablations.apply_ablation("random plays", SimpleNamespace())


def test_the_benchmark_compares_with_a_file(tmp_path, monkeypatch, capsys):
    model = nfl_model.load_model(EXAMPLE)
    monkeypatch.setattr(benchmark, "build_model", lambda name: model)
    write_files(
        tmp_path, {"a.py": make_source("return lambda _: 0"), "b.py": make_source(ALWAYS_PASS)}
    )
    monkeypatch.setattr(cli, "QFL_PATH", tmp_path / "a.py")
    options = "--limits", 0.05, "--runs", 1, "--rows", "model 0", "--against", tmp_path / "b.py"
    assert run_tool(benchmark, benchmark.run_benchmark, *options, *PYTHON_OPTION) == 0
    out = capsys.readouterr().out
    rows = [line.strip("| ").split(" | ") for line in out.splitlines() if line.startswith("|")]
    best_rate = nfl_model.best_win_rate(model)
    first, last = (best_rate - nfl_model.exact_win_rate(model, lambda _, p=p: p) for p in (0, 1))
    assert rows[0] == ["playbook", "qfl", "table", "linear", "against"]
    assert (rows[2][1], rows[2][4], rows[4][4]) == (
        f"{first:.5f}",
        f"{last:.5f}",
        f"{first / last:.2f}",
    )
    assert "- qfl: 0 of 1 runs late" in out


def test_the_benchmark_takes_geometric_means_with_a_floor():
    assert benchmark.average_regrets([[0.1, 0.0], [0.4, 0.1]]) == pytest.approx([0.2, 0.001])


def test_a_learning_curve_has_each_budgets_exact_regret(tmp_path, capsys):
    source = "Steps = int\ndef train(model, budget, seed): return lambda position: int(budget > 1)"
    learner = write_files(tmp_path, {"$a$.py": source}) / "$a$.py"
    arguments = learner, "--model", EXAMPLE, "--steps", 3, "--runs", 2, "--jobs", 2, *PYTHON_OPTION
    outputs = "--csv", tmp_path / "curve.csv", "--picture", tmp_path / "curve.svg"
    assert run_tool(learning_curve, learning_curve.run_curves, *arguments, *outputs) == 0
    model, rows = nfl_model.load_model(EXAMPLE), read_rows(tmp_path / "curve.csv", "steps")
    expected = nfl_model.best_win_rate(model) - nfl_model.exact_win_rate(model, lambda _: 0)
    assert list(rows) == ["1", "3"]
    assert rows["1"]["regret"] == rows["1"]["regret_high"] == f"{expected:.6f}"
    assert rows["3"]["regret"] == rows["3"]["best_fixed_regret"]
    assert "$a$.py" in (tmp_path / "curve.svg").read_text()
    assert "[4/4]" in capsys.readouterr().err


def test_a_timed_learning_curve_needs_only_q_learn_and_prints_a_table(tmp_path, capsys):
    write_files(tmp_path, {"qfl.py": make_source(ALWAYS_PASS)})
    arguments = tmp_path, "--model", EXAMPLE, "--seconds", 9, "--runs", 1, "--jobs", 2
    assert run_tool(learning_curve, learning_curve.run_curves, *arguments, *PYTHON_OPTION) == 0
    _, *lines, last = capsys.readouterr().out.splitlines()
    assert [float(line.split()[-2]) for line in lines] == [0.09, 0.28, 0.9, 2.8, 9]
    assert last == f"The best fixed play's regret is {lines[0].split()[-1]}."


def test_a_generated_playbook_loads_as_the_same_game(capsys):
    assert run_tool(playbooks, playbooks.print_playbook, "--seed", 5, "--plays", 4) == 0
    odds = nfl_model.parse_playbook(json.loads(capsys.readouterr().out)).odds(nfl_model.START)
    plays, probabilities = game_families.generate_playbook(5, 4, 3)
    assert (odds.plays, odds.prob) == (plays, pytest.approx(probabilities))
    assert run_tool(playbooks, playbooks.print_playbook, "--seed", 5, "--plays", 201) == 2
    assert "--plays must be at most 200, not 201" in capsys.readouterr().err


def test_the_kit_runs_and_has_no_solution(tmp_path):
    assert run_tool(starter_kit, starter_kit.write_kit, tmp_path / "kit") == 0
    files = {path.name: path.read_text() for path in (tmp_path / "kit").iterdir()}
    assert sorted(files) == ["nfl_model.py", "qfl.py", "test_qfl.py"]
    assert not any("extract_features" in source for source in files.values())
    command = [sys.executable, "test_qfl.py", "0", "9", "100"]
    assert 0 <= float(subprocess.check_output(command, cwd=tmp_path / "kit")) < 0.5
    assert run_tool(starter_kit, starter_kit.write_kit, tmp_path / "kit") == 2
