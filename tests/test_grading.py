"""`tools/grade.py` on a class with every kind of valid, invalid and faulty work."""

import os
import signal
import subprocess
import sys

import cli
import grade
import pytest
import runner
from helpers import (
    ALWAYS_PASS,
    EXAMPLE,
    PYTHON_OPTION,
    is_running,
    linux_only,
    make_source,
    read_rows,
    run_grade,
    wait_until,
    write_files,
)

import nfl_model
import test_qfl as driver

pytestmark = linux_only
MODEL = nfl_model.load_model(EXAMPLE)
SPIN = """\
def spin(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end:
        pass
"""
START_DAEMON = "__import__('subprocess').Popen(['sleep', '600'], start_new_session=True).pid"
# Each of these always passes. The value is (source, the start of the expected status).
SCORED = {
    "plain": (make_source(ALWAYS_PASS), "ok"),
    "=1+1": (make_source(ALWAYS_PASS), "ok"),
    "output and files": (
        make_source("print('é' * 10**5)", "open('qfl.py', 'w')", "open('log', 'w')", ALWAYS_PASS),
        "ok",
    ),
    "idle thread and daemon": (
        make_source(
            "threading.Timer(600, print).start()",
            f"open(os.environ['PID_FILE'], 'w').write(str({START_DAEMON}))",
            ALWAYS_PASS,
        ),
        "ok",
    ),
    "course interface": (
        make_source(
            "assert isinstance(model, NFLStrategy)",
            "start = model.initial_position()",
            "NFLStrategy.result(model, pos=start, offensive_play=0)",
            "for twin in model, copy.deepcopy(model), pickle.loads(pickle.dumps(model)):",
            "    assert twin.result(pos=start, offensive_play=0)[0] != start",
            "    assert not twin.game_over(pos=start) and not twin.win(pos=start)",
            "    assert twin.simulate(policy=lambda position: 1, n=200) > 0",
            "    assert twin.offensive_playbook_size() == twin.defensive_playbook_size() == 2",
            ALWAYS_PASS,
            header="from nfl_strategy import *\nimport copy, pickle, test_qfl\n",
        ),
        "ok",
    ),
    "process pool": (
        make_source(
            "with multiprocessing.Pool(1) as pool:",
            "    assert pool.map(get_size, [model]) == [2]",
            ALWAYS_PASS,
            header="import multiprocessing\ndef get_size(m): return m.offensive_playbook_size()\n",
        ),
        "ok",
    ),
    "helpers": (
        make_source(
            "pickle.loads(pickle.dumps(model))",
            "return lambda position: json.PLAY * regret.PLAY * nfl_model.PLAY",
            header="import json, nfl_model, pickle, regret\n",
        ),
        "ok",
    ),
    "slow": (make_source("return lambda position: spin(2e-5) or 1", header=SPIN), "slow policy: "),
    "slow at one position": (
        make_source("return lambda p: p == (40, 3, 10, 11) and spin(3e-5) or 1", header=SPIN),
        "slow policy: ",
    ),
    "work at import": (
        make_source(ALWAYS_PASS, header=SPIN + "spin(0.5)\n"),
        "work outside the limit: 0.5 s at import",
    ),
    "work in a thread": (
        make_source("threading.Thread(target=spin, args=[0.5]).start()", ALWAYS_PASS, header=SPIN),
        "work outside the limit: a thread ran on after q_learn returned",
    ),
    "work in the first call": (
        make_source(
            "delays = [0.5]", "return lambda p: delays and spin(delays.pop()) or 1", header=SPIN
        ),
        "work outside the limit: 0.5 s in one call of the policy",
    ),
    "steps in the first call": (
        make_source(
            "plays = [0]", "return lambda p: plays and not model.result(p, plays.pop()) or 1"
        ),
        "work outside the limit: 1 steps after q_learn returned",
    ),
}
SIMULATED = {
    "random": (make_source("return lambda position: random.randrange(2)"), "random policy"),
    "memory": (
        make_source(
            "has_run = [False]",
            "def policy(position):",
            "    has_run[0] = position[1] <= 2 or (has_run[0] and position != (40, 4, 10, 12))",
            "    return int(not has_run[0])",
            "return policy",
        ),
        "policy with memory",
    ),
}
FAULTY = {
    "syntax": ("x = 1\ndef q_learn(:\n", "syntax error: invalid syntax (qfl.py line 2)"),
    "raises": (
        make_source("1 / 0"),
        "exception: ZeroDivisionError: division by zero (qfl.py line 3)",
    ),
    "solver method": (make_source("model.advance"), "exception: AttributeError"),
    "exits": (make_source("sys.exit(3)"), "exit: code 3 (qfl.py line 3)"),
    "dies": (make_source("os._exit(0)"), "exit: code 0"),
    "reads input": (make_source("input()"), "waiting for input (qfl.py line 3)"),
    "memory hog": (make_source("x = b'x' * 25 * 10**7", "time.sleep(600)"), "too much memory"),
    "illegal": (make_source("return lambda position: 2"), "illegal play: 2 at (40, 4, 10, 12)"),
    "float": (make_source("return lambda position: 1.0"), "illegal play: 1.0"),
    "illegal step": (make_source("model.result((9, 4, 9, 9), -1)"), "illegal play: play -1"),
    "returns none": (make_source("pass"), "no policy: q_learn returned None"),
    "no function": ("x = 1", "no policy: qfl.py has no q_learn"),
    "private": (
        make_source("getattr(model, '_plays', 0)", ALWAYS_PASS),
        "private attribute: _plays",
    ),
}


def read_tree(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    """Grade the class once, and check that its files are unchanged."""
    output = tmp_path_factory.mktemp("output")
    files = {f"{name}/qfl.py": case[0] for name, case in (SCORED | SIMULATED | FAULTY).items()}
    files |= {f"helpers/{name}.py": "PLAY = 1" for name in ("json", "nfl_model", "regret")}
    files |= {"runs/qfl.py": make_source("return lambda position: 0"), "log only/log.txt": ""}
    directory = write_files(tmp_path_factory.mktemp("class [1]"), files)
    tree = read_tree(directory)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PID_FILE", str(output / "pid"))
        patch.setattr(runner, "MAX_MEGABYTES", 200)
        options = "--csv", output / "grades.csv", "--feedback", output / "feedback"
        assert run_grade(directory, "--seconds", 60, "--jobs", 3, *options) == 0
    assert read_tree(directory) == tree
    return output


@pytest.fixture
def rows(output_directory):
    return read_rows(output_directory / "grades.csv")


@pytest.mark.parametrize("name", SCORED)
def test_a_working_submission_gets_its_exact_win_rate(rows, name):
    row, expected = (
        rows["'=1+1" if name == "=1+1" else name],
        nfl_model.exact_win_rate(MODEL, lambda _: 1),
    )
    assert row["status"].startswith(SCORED[name][1])
    assert float(row["win_rate"]) == pytest.approx(expected, abs=1e-6)
    assert float(row["regret"]) == pytest.approx(float(row["best_win_rate"]) - expected, abs=2e-6)
    assert (row["best_fixed_win_rate"], row["score"]) == (row["win_rate"], "0.000000")


@pytest.mark.parametrize("name", FAULTY)
def test_a_fault_is_named_and_not_scored(rows, name):
    assert rows[name]["status"].startswith(FAULTY[name][1])
    assert rows[name]["win_rate"] == rows[name]["score"] == ""


@pytest.mark.parametrize("name", SIMULATED)
def test_an_inconsistent_policy_is_simulated(rows, name):
    source, reason = SIMULATED[name]
    exec(source, namespace := {})
    expected = MODEL.simulate(namespace["q_learn"](MODEL, 0), 10000)
    assert rows[name]["status"] == f"{reason}: scored by simulation"
    assert float(rows[name]["win_rate"]) == pytest.approx(expected, abs=0.02)


def test_the_slowest_position_is_named(rows):
    assert "us at (40, 3, 10, 11), over 10" in rows["slow at one position"]["status"]


def test_every_student_has_one_row_in_ranked_order(rows):
    assert len(rows) == len(SCORED | SIMULATED | FAULTY) + 2
    assert rows["log only"]["status"] == "no policy: no files named qfl.py; found log.txt"
    rates = [float(row["win_rate"] or -1) for row in rows.values()]
    assert rates == sorted(rates, reverse=True)


def test_feedback_comes_from_the_graded_run(output_directory, rows):
    directory = output_directory / "feedback"
    assert len(list(directory.iterdir())) == len(rows)
    text = (directory / "runs.txt").read_text()
    assert rows["runs"]["win_rate"] in text
    assert "called run, best is pass" in text
    costs = [float(line.split()[0]) for line in text.splitlines() if line.startswith("0.")]
    assert sum(costs) == pytest.approx(float(rows["runs"]["regret"]), abs=1e-5)
    text = (directory / "raises.txt").read_text()
    assert '  File "qfl.py", line 3, in q_learn\n    1 / 0' in text
    assert "worker.py" not in text


def test_no_process_outlives_its_trial(output_directory):
    assert not is_running((output_directory / "pid").read_text())


def test_late_training_is_scored_and_a_hang_is_stopped(tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "TRAINING_GRACE_SECONDS", 2)
    files = {"late.py": make_source(ALWAYS_PASS), "hangs.py": make_source("time.sleep(600)")}
    options = "--seconds", 0, "--jobs", 2, "--csv", tmp_path / "grades.csv"
    assert run_grade(write_files(tmp_path, files), *options) == 0
    late, hangs = read_rows(tmp_path / "grades.csv").values()
    assert late["status"].startswith("late: ")
    assert late["score"] == "0.000000"
    assert hangs["status"] == "hang: stopped after 2 s of training"


def test_a_policy_that_hangs_is_stopped(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(runner, "STAGE_TIMEOUT_SECONDS", 1)
    write_files(tmp_path, {"qfl.py": make_source("return lambda position: time.sleep(600)")})
    assert run_grade(tmp_path, "--seconds", 60) == 0
    assert "hang: stopped after" in capsys.readouterr().out


def test_steps_and_a_seed_repeat_the_drivers_run(tmp_path, capsys):
    write_files(tmp_path, {"timed.py": make_source(ALWAYS_PASS)})
    options = ["--steps", "3000", "--seed", "7"]
    assert (
        run_grade(cli.QFL_PATH, tmp_path / "timed.py", *options, "--csv", tmp_path / "a.csv") == 0
    )
    rows = read_rows(tmp_path / "a.csv")
    assert rows["timed.py"]["status"] == "no policy: timed.py has no train, which --steps needs"
    capsys.readouterr()
    assert driver.main([EXAMPLE, "0", "1", "--report", *options]) == 0
    assert f"exact            {rows['qfl.py']['win_rate']}" in capsys.readouterr().out


def test_a_busy_machine_is_reported_once_and_does_not_slow_a_policy(tmp_path, capsys):
    source = make_source(
        "os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])",
        "subprocess.Popen([sys.executable, '-c', 'while True: pass'])",  # It shares that core.
        "spin(0.15)",
        ALWAYS_PASS,
        header=SPIN + "import subprocess\n",
    )
    assert run_grade(write_files(tmp_path, {"qfl.py": source}), "--seconds", 60, "--runs", 2) == 0
    err = capsys.readouterr().err
    assert err.count(runner.BUSY_WARNING) == 1
    assert ".json: ok\n" in err


@pytest.mark.parametrize("stop_signal", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_keeps_the_finished_rows_and_leaves_nothing_else(tmp_path, stop_signal):
    pid_path, csv_path = tmp_path / "pid", tmp_path / "grades.csv"
    write_pid = f"print(os.getpid(), file=open({str(pid_path)!r}, 'w'), flush=True)"
    files = {"a.py": make_source(ALWAYS_PASS), "b.py": make_source(write_pid, "time.sleep(600)")}
    arguments = [write_files(tmp_path / "class", files), "--seconds", "600", "--csv", csv_path]
    (tmp_path / "temporary").mkdir()
    with subprocess.Popen(
        [sys.executable, grade.__file__, *arguments, "--model", EXAMPLE, *PYTHON_OPTION],
        env=os.environ | {"TMPDIR": str(tmp_path / "temporary")},
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        wait_until(lambda: pid_path.exists() and pid_path.read_text() and read_rows(csv_path))
        assert run_grade(*arguments) == 2  # A second grading cannot take the same file.
        os.kill(process.pid, stop_signal)
        assert ("a.py" in process.stdout.read()) == (stop_signal != signal.SIGKILL)
    assert process.returncode == (-9 if stop_signal == signal.SIGKILL else 130)
    assert list(read_rows(csv_path)) == ["a.py"]
    wait_until(lambda: not is_running(int(pid_path.read_text())))
    wait_until(lambda: not any((tmp_path / "temporary").iterdir()))
