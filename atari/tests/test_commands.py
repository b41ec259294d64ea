"""Both games' command lines, on the real emulator."""

import argparse
import csv
import json
import os
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pypdf
import pytest
import util
from PIL import Image

import make_report

ATARI = Path(__file__).resolve().parent.parent
WEIGHTS = {"pong": "pong.npz", "seaquest": "homework_3.data-00000-of-00001"}
both_games = pytest.mark.parametrize("game", WEIGHTS)


def command(game, *arguments):
    return [sys.executable, str(ATARI / game / "main.py"), *map(str, arguments)]


def run(game, *arguments, **options):
    notebook = {**os.environ, "MPLBACKEND": "module://matplotlib_inline.backend_inline"}
    options |= {"capture_output": True, "text": True, "env": notebook}
    return subprocess.run(command(game, *arguments), **options)


def train(game, *arguments):
    done = run(game, "train", *arguments)
    assert done.returncode == 0, done.stderr
    return done.stderr


def limited(kind, most):
    def set_limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)  # So that a write fails, as on a full disk.
        resource.setrlimit(kind, (most, most))

    return set_limit


def mean_score(game, *arguments):
    done = run(game, "play", "--games", 1, *arguments)
    assert done.returncode == 0, done.stderr
    return float(done.stdout.splitlines()[-1])


def assert_refused(done, cause):
    assert done.returncode == 2
    (line,) = done.stderr.splitlines()
    assert cause in line


@pytest.mark.parametrize(
    ("game", "stop"),
    [("pong", signal.SIGINT), ("pong", signal.SIGHUP), ("seaquest", signal.SIGTERM)],
)
def test_a_signal_saves_a_model_that_has_trained(game, stop, tmp_path):
    with subprocess.Popen(
        command(game, "train", "--minutes", 10, "--out", tmp_path),
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(stop, signal.SIG_DFL),
    ) as process:
        assert " 0 steps" in process.stderr.readline()
        untrained = (tmp_path / WEIGHTS[game]).read_bytes()
        assert_refused(run(game, "train", "--resume", tmp_path), "another run is using")
        for line in process.stderr:
            assert "mean of" in line  # There is a score from the first seconds on.
            if (tmp_path / WEIGHTS[game]).read_bytes() != untrained:
                break
        saved = (tmp_path / util.STATE_FILE).read_bytes()
        process.send_signal(stop)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == 130
    assert (tmp_path / util.STATE_FILE).read_bytes() != saved


@both_games
def test_steps_and_a_seed_repeat_a_run_and_the_folder_records_its_settings(game, tmp_path):
    setting, value = ("sticky", 0.5) if game == "pong" else ("n", 3)
    for name, seed in ("a[1]", 1), ("b", 1), ("c", 2):
        train(
            game, "--steps", 4000, "--seed", seed, f"--{setting}", value, "--out", tmp_path / name
        )
    a, b, c = ((folder / WEIGHTS[game]).read_bytes() for folder in sorted(tmp_path.iterdir()))
    assert a == b != c
    assert json.loads((tmp_path / "b" / "settings.json").read_text())[setting] == value
    assert "100%" in train(game, "--resume", tmp_path / "a[1]", "--steps", 6000)
    assert (tmp_path / "a[1]" / WEIGHTS[game]).read_bytes() != a


def test_reinforce_plays_whole_games_and_a_run_is_never_overwritten(tmp_path):
    train("pong", "--method", "reinforce", "--steps", 1, "--out", tmp_path)
    rows = list(csv.DictReader((tmp_path / "curve.csv").read_text().splitlines()))
    assert [-21 <= int(row["score"]) < -10 for row in rows] == [True] * 16
    assert mean_score("pong", "--model", tmp_path) < -10
    files = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert_refused(run("pong", "train", "--steps", 1, "--out", tmp_path), "is not empty")
    assert_refused(run("pong", "train", "--resume", tmp_path), "is complete")
    assert_refused(run("pong", "train", "--resume", tmp_path, "--seed", 1), "leave out seed")
    assert_refused(run("seaquest", "train", "--resume", tmp_path), "holds no seaquest run")
    assert files == {path: path.read_bytes() for path in tmp_path.iterdir()}
    subprocess.run([ATARI / "run", "plot", tmp_path, "--out", tmp_path / "a.png"], check=True)
    assert Image.open(tmp_path / "a.png").width > 500


def test_a_resumed_run_finishes_its_plan_with_its_state_and_curve(tmp_path):
    def session(stop_at, **arguments):
        given = {"out": None, "resume": None, "minutes": None, "steps": None, "seed": None}
        args = argparse.Namespace(game="toy", defaults={"seed": 0}, **given | arguments)
        count, progress = [np.zeros(())], []
        learner = SimpleNamespace(state=lambda: count, restore=lambda saved: count[0].fill(*saved))

        def step():
            progress.append(training.progress())
            count[0] += 1
            training.record(np.array([count[0], 1]), np.array([True, count[0] % 2 == 0]))
            training.interrupted = count[0] == stop_at

        with util.Run(args) as training:
            training.train(learner, step, save_model=lambda folder: None)
        return progress

    with pytest.raises(KeyboardInterrupt):
        session(stop_at=2, out=tmp_path, steps=8)
    assert session(stop_at=None, resume=tmp_path) == [0.5, 0.75]
    assert session(stop_at=None, resume=tmp_path, steps=2) == [0.8]
    rows = csv.DictReader((tmp_path / "curve.csv").read_text().splitlines())
    expected = [(2, 1), (4, 2), (4, 2), (6, 3), (8, 4), (8, 2), (10, 5)]
    assert [(int(row["steps"]), int(row["score"])) for row in rows] == expected


@both_games
def test_a_full_disk_gets_one_line_and_leaves_the_folder_free(game, tmp_path):
    full = limited(resource.RLIMIT_FSIZE, 10**5)
    done = run(game, "train", "--steps", 1, "--out", tmp_path, preexec_fn=full)
    assert_refused(done, "cannot write")
    assert not list(tmp_path.iterdir())


def test_too_little_memory_gets_one_line_and_leaves_the_folder_free(tmp_path):
    small = limited(resource.RLIMIT_AS, 4 * 10**9)
    arguments = "train", "--steps", 1, "--replay", 500000, "--out", tmp_path
    assert_refused(run("seaquest", *arguments, preexec_fn=small), "with --replay")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("arguments", [["--help"], ["train", "--steps", "1", "--out", ATARI]])
def test_help_and_refusals_do_not_wait_for_tensorflow(arguments):
    python, *rest = command("seaquest", *arguments)
    imports = subprocess.run([python, "-X", "importtime", *rest], capture_output=True).stderr
    assert b"numpy" in imports
    assert b"tensorflow" not in imports


@both_games
def test_models_of_the_first_release_still_play(game, tmp_path):
    archive = subprocess.run(["git", "archive", "4b4215b", game], cwd=ATARI, capture_output=True)
    if archive.returncode:
        pytest.skip("needs the git history")
    subprocess.run(["tar", "-x", "-C", tmp_path], input=archive.stdout, check=True)
    score = mean_score(game, "--model", tmp_path / game)
    assert score > (0 if game == "pong" else 2000)
    if game == "seaquest":
        run(game, "export", "--model", tmp_path / game, "--out", tmp_path / "anew")
        assert mean_score(game, "--model", tmp_path / "anew") == score


def test_any_changed_header_byte_of_a_pong_model_is_caught_or_harmless(tmp_path):
    path = tmp_path / "small.npz"
    util.write_arrays(path, w=np.arange(4.0))
    whole, caught = path.read_bytes(), 0
    for i in range(len(whole)):
        path.write_bytes(whole[:i] + bytes([whole[i] ^ 0x41]) + whole[i + 1 :])
        try:
            with util.reading_arrays(path, "model") as arrays:
                weights = arrays["w"].tolist()
        except util.UserError:
            caught += 1
        else:
            assert weights == [0, 1, 2, 3]
    assert caught > len(whole) / 2


def test_an_impossible_stickiness_is_damage(tmp_path):
    with np.load(ATARI / "pong" / "pong.npz") as shipped:
        np.savez(tmp_path / "pong.npz", **{**shipped, "sticky": 7})
    assert_refused(run("pong", "play", "--model", tmp_path), "is damaged")


def test_the_interval_matches_a_published_t():
    assert util.mean_interval([4, 5, 6]) == pytest.approx((2.516, 7.484), abs=1e-3)


def test_a_missing_python_is_named_and_leaves_no_environment(tmp_path):
    shutil.copy(ATARI / "run", tmp_path)
    shutil.copy(ATARI / "requirements.txt", tmp_path)
    (tmp_path / "python3.14").write_text("#!/bin/sh\nexit 127\n")
    (tmp_path / "python3.14").chmod(0o755)
    path = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    done = subprocess.run([tmp_path / "run", "pong"], env=path, capture_output=True, text=True)
    assert_refused(done, "install python3.14")
    assert not (tmp_path / ".venv").exists()


@pytest.mark.parametrize(("game", "least"), [("pong", 15), ("seaquest", 3000)])
def test_the_shipped_model_plays_well_on_film(game, least, tmp_path):
    assert mean_score(game, "--gif", tmp_path / "game.gif") >= least
    with Image.open(tmp_path / "game.gif") as gif:
        assert gif.size == (160, 210)
        assert gif.n_frames > 500


@both_games
def test_a_missing_or_damaged_model_is_named(game, tmp_path):
    assert_refused(run(game, "play", "--model", tmp_path), "is missing")
    shutil.copytree(ATARI / game, tmp_path, dirs_exist_ok=True)
    weights = tmp_path / WEIGHTS[game]
    weights.write_bytes(weights.read_bytes()[:5000])
    assert_refused(run(game, "play", "--model", tmp_path), "is damaged")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["train", "--minutes", "nan", "--out", "unused"], "--minutes"),
        (["play", "--games", "0"], "--games"),
        (["play", "--seed", "-1"], "--seed"),
        (["play", "--gif", __file__], "exists"),
    ],
)
def test_bad_arguments_are_named(arguments, cause):
    assert_refused(run("pong", *arguments), cause)


def test_the_report_has_its_sections_and_pictures(tmp_path):
    subprocess.run([sys.executable, make_report.__file__, tmp_path / "report.pdf"], check=True)
    pages = pypdf.PdfReader(tmp_path / "report.pdf").pages
    assert "Conclusions" in "".join(page.extract_text() for page in pages)
    assert any(page.images for page in pages)


def test_the_report_takes_greek_and_names_what_it_cannot_set(tmp_path):
    text = "\u03b3 \u2264 \u03bb"
    (tmp_path / "a.pdf").write_bytes(make_report.render(f"# {text}\n\n*{text}* `{text}`"))
    assert pypdf.PdfReader(tmp_path / "a.pdf").pages[0].extract_text().count(text) == 3
    with pytest.raises(util.UserError, match="line 2"):
        make_report.render("fine\n\u8d70")
