"""The driver's command line."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys

import cli
import pytest

import nfl_model
import qfl
import test_qfl as driver

COMMAND = [sys.executable, str(cli.PROJECT_DIRECTORY / "test_qfl.py")]
EXAMPLE = str(cli.PROJECT_DIRECTORY / "docs" / "example.json")
REPEATABLE = ["--steps", "10000", "--seed", "1"]
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs terminals and signals")


@pytest.fixture
def run_driver(capsys):
    def capture_output(*arguments):
        assert driver.main(arguments) == 0
        out, err = capsys.readouterr()
        assert err == ""
        return out

    return capture_output


@pytest.fixture
def run_with_learner(tmp_path):
    """Run the driver in a directory whose qfl.py has only the given `q_learn` body."""

    def run_process(body, *arguments):
        for name in cli.KIT_FILE_NAMES:
            shutil.copy(cli.PROJECT_DIRECTORY / name, tmp_path)
        source = f"import random, time\ndef q_learn(model, limit):\n    {body}\n"
        (tmp_path / "qfl.py").write_text(source)
        command = [sys.executable, tmp_path / "test_qfl.py", EXAMPLE, *arguments]
        return subprocess.run(command, capture_output=True, text=True)

    return run_process


def split_cells(line):
    return re.split(r"  +", line.strip())


def parse_report(text):
    return {split_cells(line)[0]: split_cells(line)[1:] for line in text.splitlines()}


def test_prints_only_the_win_rate(run_driver):
    out = run_driver("0", "0", "7001", *REPEATABLE)
    assert re.fullmatch(r"0\.\d+\n", out)
    assert 0.4 < float(out) < 0.55
    assert float(out) * 7001 == pytest.approx(round(float(out) * 7001))


def test_calls_q_learn_with_the_limit(run_driver, monkeypatch):
    limits = []
    monkeypatch.setattr(qfl, "q_learn", lambda model, limit: limits.append(limit) or (lambda _: 2))
    assert float(run_driver("0", "7.5", "5000")) == pytest.approx(0.38, abs=0.025)
    assert limits == [7.5]


def test_a_learner_with_only_q_learn_runs_every_option_but_steps(run_with_learner):
    options = "--report", "--runs", "2", "--seed", "1", "--call-sheet", "--down", "2"
    process = run_with_learner("return lambda position: 1", "9", "100", *options)
    assert (process.returncode, process.stderr) == (0, "")
    rows = parse_report(process.stdout)
    assert rows["exact"][0] == "mean " + rows["best fixed play"][0]
    assert "Down 2 and 10" in process.stdout
    process = run_with_learner("pass", "9", "100", "--steps", "5")
    assert process.returncode == 2
    assert "--steps needs train(model, budget, seed) and Steps(limit)" in process.stderr


@pytest.mark.parametrize("name", ["train", "Steps"])
def test_steps_needs_both_names(name, monkeypatch, capsys):
    monkeypatch.delattr(qfl, name)
    assert driver.main(["0", "0", "1", "--steps", "5"]) == 2
    assert "--steps needs" in capsys.readouterr().err


def test_a_random_policy_is_reported_by_simulation(run_with_learner):
    process = run_with_learner("return lambda position: random.randrange(2)", "9", "99", "--report")
    rows = parse_report(process.stdout)
    assert rows["exact"] == ["none: the policy is random or has memory"]
    assert rows["regret"][1] == "(simulated)"


def test_an_overrun_gets_a_warning(run_with_learner):
    process = run_with_learner("time.sleep(0.02); return lambda position: 0", "0.01", "10")
    assert re.fullmatch(r"warning: q_learn took \S+ s, over its limit of 0.01 s\n", process.stderr)
    assert 0 <= float(process.stdout) <= 1


@pytest.mark.parametrize("options", [[], ["--runs", "2"]])
def test_an_exception_in_the_learner_gives_its_traceback_and_code_1(run_with_learner, options):
    process = run_with_learner("1 / 0", "9", "10", *options)
    assert process.returncode == 1
    assert "ZeroDivisionError" in process.stderr


def test_a_seed_and_steps_repeat_a_run_across_processes(run_driver):
    arguments = ["1", "9", "3000", "--steps", "5000", "--seed"]
    expected = subprocess.check_output([*COMMAND, *arguments, "4"], text=True)
    assert expected == run_driver(*arguments, "4") != run_driver(*arguments, "5")


def test_importing_has_no_output():
    command = [sys.executable, "-c", "import test_qfl"]
    process = subprocess.run(command, cwd=cli.PROJECT_DIRECTORY, capture_output=True)
    assert (process.returncode, process.stdout, process.stderr) == (0, b"", b"")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "required: MODEL, SECONDS, GAMES"),
        ("0 9", "required: GAMES"),
        ("0 soon 10", "SECONDS: must be a finite number of at least 0, not 'soon'"),
        ("0 -1 10", "SECONDS: must be a finite number of at least 0, not '-1'"),
        ("0 nan 10", "SECONDS: must be a finite number of at least 0, not 'nan'"),
        ("0 inf 10", "SECONDS: must be a finite number of at least 0, not 'inf'"),
        ("0 1 0", "GAMES: must be an integer of at least 1, not '0'"),
        ("0 1 2.5", "GAMES: must be an integer of at least 1, not '2.5'"),
        ("0 1 10 --runs 0", "--runs: must be an integer of at least 1, not '0'"),
        ("0 1 10 --steps -5", "--steps: must be an integer of at least 0, not '-5'"),
        ("0 1 10 --down 5", "--down: invalid choice"),
        ("0 1 10 --down 0", "--down: invalid choice"),
        ("0 1 10 --rep", "unrecognized arguments: --rep"),
    ],
)
def test_a_bad_argument_is_named_with_its_value(arguments, message, capsys):
    with pytest.raises(SystemExit) as caught:
        driver.main(arguments.split())
    out, err = capsys.readouterr()
    assert (caught.value.code, out) == (2, "")
    assert err.startswith("usage:")
    assert message in err


@pytest.mark.parametrize("model", ["4", "no such\nfile.json", "."])
def test_a_bad_model_gets_one_line(model, capsys):
    assert driver.main([model, "9", "10"]) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert "a model is 0, 1, 2, 3 or a JSON file" in err


def test_report(run_driver):
    rows = parse_report(run_driver(EXAMPLE, "0", "5000", "--report", *REPEATABLE))
    model = nfl_model.load_model(EXAMPLE)
    rates = {name: float(row[0].split()[0]) for name, row in rows.items()}
    assert rates["best possible"] == round(nfl_model.best_win_rate(model), 6)
    assert rates["random play"] == round(nfl_model.ExactSolver(model).compute_random_win_rate(), 6)
    passing_rate = nfl_model.exact_win_rate(model, lambda position: 1)
    assert rows["best fixed play"] == [f"{passing_rate:.6f}", "(pass)"]
    assert rates["regret"] == pytest.approx(rates["best possible"] - rates["exact"], abs=2e-6)
    low, high = map(float, re.findall(r"0\.\d+", rows["simulated"][1]))
    assert low < rates["exact"] < high
    assert rows["training time"][1] == "(10,000 steps)"
    assert rows["policy time"][0].endswith("of 10 us")
    assert rates["policy time"] > 0


def test_a_report_on_several_runs_pools_their_games_and_gives_the_worst():
    runs = [driver.RunResult(2.0, 20, 0.4), driver.RunResult(1.0, 10, 0.6)]
    runs[0].exact_win_rate, runs[1].exact_win_rate = 0.45, 0.55
    args = driver.build_parser().parse_args(["0", "9", "50"])
    baselines = driver.Baselines(0.6, 0.1, [0.2, 0.3, 0.1])
    rows = parse_report(driver.format_report(nfl_model.load_model(0), args, runs, baselines))
    assert rows["simulated"][-1] == "(95%: 0.4038 to 0.5962)"
    assert (rows["exact"][-1], rows["regret"][-1]) == ("worst 0.450000", "worst 0.150000")
    assert rows["training time"] == ["2.000 s of 9 s", "(20 steps)"]


def test_wilson_interval_matches_published_values():
    assert driver.compute_wilson_interval(0.5, 100) == pytest.approx((0.4038, 0.5962), abs=1e-4)
    assert driver.compute_wilson_interval(0.0, 10) == pytest.approx((0.0, 0.2775), abs=1e-4)


def test_runs_print_the_mean_deviation_and_worst(run_driver):
    *lines, last = run_driver(EXAMPLE, "0", "500", "--runs", "3", *REPEATABLE).splitlines()
    rates = [float(line.split()[-1]) for line in lines]
    mean = sum(rates) / 3
    deviation = (sum((rate - mean) ** 2 for rate in rates) / 2) ** 0.5
    assert len(rates) == 3
    assert deviation > 0
    assert last == f"mean {mean:.6f}  sd {deviation:.6f}  worst {min(rates):.6f}"


def test_the_call_sheet_queries_the_chosen_down_and_distance():
    def policy(position):
        yards, downs, distance, ticks = position
        assert (downs, distance) == (2, min(7, yards))
        return 2 if yards > 5 * ticks else 0

    sheet = driver.format_call_sheet(nfl_model.load_model(0), policy, down=3, distance=7, width=100)
    title, clock, first, *_, last = sheet.splitlines()
    assert title.startswith("Down 3 and 7")
    assert split_cells(clock) == "yards 2:00 1:45 1:30 1:15 1:00 0:45 0:30 0:15".split()
    assert split_cells(first) == ["80"] + ["run"] * 3 + ["long pass"] * 5
    assert split_cells(last) == ["5"] + ["run"] * 8


@pytest.mark.parametrize(
    ("option", "title"),
    [
        ("--call-sheet", "Down 1 and 10"),
        ("--down=4", "Down 4 and 10"),
        ("--distance=3", "Down 1 and 3"),
    ],
)
def test_each_call_sheet_option_turns_it_on(run_driver, option, title):
    assert run_driver("0", "0", "1", "--steps", "0", option).splitlines()[2].startswith(title)


@pytest.mark.parametrize("width", [30, 80])
def test_a_wide_call_sheet_gets_numbers_and_a_legend(width):
    model = nfl_model.make_full_game()
    sheet = driver.format_call_sheet(model, lambda position: position[3] % 2, 1, 10, width)
    rows = [split_cells(line) for line in sheet.splitlines()]
    assert max(map(len, sheet.splitlines())) <= width
    assert ["80", "0"] in [row[:2] for row in rows]
    assert ["0", "quarterback sneak"] in rows


def test_runs_train_in_new_processes_and_repeat_a_plain_run(run_driver, monkeypatch):
    expected = f"run 1  {float(run_driver(EXAMPLE, '0', '500', *REPEATABLE)):.6f}"
    monkeypatch.setattr(qfl, "train", None)
    assert run_driver(EXAMPLE, "0", "500", "--runs", "1", *REPEATABLE).startswith(expected)


def test_a_game_too_large_to_report_on_is_refused_before_training(capsys, monkeypatch):
    monkeypatch.setattr(nfl_model, "MAX_POSITIONS", 1000)
    assert driver.main(["0", "1e9", "10", "--report"]) == 2
    assert "too large to solve exactly: over 1,000 positions" in capsys.readouterr().err


def test_play_names_stay_text(run_driver, tmp_path, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    path = tmp_path / "names.json"
    playbook = {"probabilities": [1], "plays": [[[[9, 1, False]]]], "names": ["é{0}%s\x1b[2J\n!"]}
    path.write_text(json.dumps(playbook))
    out = run_driver(str(path), "0", "1", "--report", "--call-sheet")
    assert "\x1b" not in out
    assert out.count("é{0}%s\\x1b[2J\\n!") == 1 + 16 * 8


def test_wide_and_combining_characters_keep_columns_aligned():
    rows = [["走る", "a"], ["run", "b"], ["e\u0301", "c"]]
    assert driver.format_table(rows) == "走る  a\nrun   b\ne\u0301     c"


@posix_only
def test_a_terminal_shows_a_bar_and_ctrl_c_clears_it():
    controller, terminal = os.openpty()
    with subprocess.Popen(
        [*COMMAND, "0", "60", "10"],
        stdout=subprocess.PIPE,
        stderr=terminal,
        # A shell may have started the tests with SIGINT ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        output = os.read(controller, 4096)
        process.send_signal(signal.SIGINT)
        assert (process.stdout.read(), process.wait()) == (b"", 130)
    os.write(terminal, b"$")
    while not output.endswith(b"$"):
        output += os.read(controller, 4096)
    os.close(controller)
    os.close(terminal)
    assert re.fullmatch(rb"(\rtraining \[[# ]{30}\] +\d+%)+\r +\r\$", output)


@posix_only
def test_a_closed_pipe_exits_without_a_message():
    reader, writer = os.pipe()
    os.close(reader)
    command = [*COMMAND, "0", "0", "10", "--steps", "0"]
    process = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (process.returncode, process.stderr) == (141, b"")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_under_standard_output_is_named():
    with open("/dev/full", "w") as output:
        command = [*COMMAND, "0", "0", "10", "--steps", "0"]
        process = subprocess.run(command, stdout=output, stderr=subprocess.PIPE, text=True)
    assert process.returncode == 2
    assert process.stderr.endswith("No space left on device: 'standard output'\n")
