"""Rows of grades, the CSV file and feedback files."""

import errno
import os

import csv_files
import feedback
import grade_rows
import pytest
from cli import UserError
from grade_rows import GradeRow
from helpers import ALWAYS_PASS, EXAMPLE, make_source, read_rows, run_grade, write_files
from trial_protocol import Solution, TrialResult

SOLUTION = Solution(0.7, 0.3, 0, 0.0, b"")
NEW_ROW = GradeRow("007", "0", "ok", 0.5, runs=1, score=-0.25)


def make_result(**fields):
    result = TrialResult()
    vars(result).update(stage="done", **fields)
    return result


def summarize(*results):
    return grade_rows.summarize_results("a", "0", results, SOLUTION, time_limit=9)


def update_file(tmp_path, content):
    path = write_files(tmp_path, {"grades.csv": content}) / "grades.csv"
    return path, csv_files.save_grade(path, NEW_ROW, True, ["0"])


def test_a_mean_has_its_interval_and_score():
    rates = (0.4, 1), (0.5, 2), (0.6, None)
    row = summarize(*(make_result(win_rate=rate, training_seconds=s) for rate, s in rates))
    assert row[2:9] == pytest.approx(("ok", 0.5, 0.2516, 0.7484, 0.2, 0.4, 2), abs=1e-4)
    assert row[10:] == pytest.approx((3, 0.7, 0.3, 0.5))


def test_a_failed_run_counts_as_zero():
    row = summarize(make_result(win_rate=0.4), make_result(fault="hang"))
    assert (row.status, row.win_rate) == ("hang in 1 of 2 runs, scored as 0", 0.2)


def test_there_is_no_score_when_a_fixed_play_is_optimal():
    assert grade_rows.compute_score(0.7, SOLUTION._replace(best_fixed_win_rate=0.7)) is None


@pytest.mark.parametrize(
    ("fields", "status"),
    [
        ({"mean_microseconds": 10.0, "slowest_microseconds": 10.0, "training_seconds": 9}, "ok"),
        ({"mean_microseconds": 10.1}, "slow policy: 10.1 us, over 10"),
        (
            {"slowest_microseconds": 10.1, "slowest_position": 1},
            "slow policy: 10.1 us at 1, over 10",
        ),
        ({"training_seconds": 9.001}, "late: 9.001 s, 0.001 s over"),
    ],
)
def test_the_limits_are_exact(fields, status):
    assert summarize(make_result(win_rate=0.5, **fields)).status == status


def test_the_best_win_rate_ranks_first_and_ties_share_a_rank():
    rates = {"faulty": None, "low": 0.1, "high": 0.6, "tied": 0.6}
    rows = [GradeRow(name, "0", "ok", rate) for name, rate in rates.items()]
    lines = grade_rows.format_ranking(rows, "0", SOLUTION).splitlines()[2:]
    expected = [["1", "high"], ["1", "tied"], ["3", "low"], ["faulty", "ok"]]
    assert [line.split()[:2] for line in lines] == expected


def test_late_work_replaces_one_row_of_a_format_1_file(tmp_path, capsys):
    header = (
        "submission,model,status,win_rate,win_rate_low,win_rate_high,regret,worst_win_rate,"
        "seconds,policy_microseconds,runs"
    )
    kept = f"ann,{EXAMPLE},ok,0.500000,,,0.100000,0.500000,1.000000,0.500000,1"
    content = f"\ufeff{header}\r\nbob,{EXAMPLE},hang,,,,,,,,1\r\n{kept}\r\n"
    write_files(tmp_path, {"grades.csv": content, "late/bob/qfl.py": make_source(ALWAYS_PASS)})
    path = tmp_path / "grades.csv"
    assert run_grade(tmp_path / "late", "--seconds", 9, "--csv", path, "--update") == 0
    assert "(row replaced)" in capsys.readouterr().err
    lines = path.read_text(encoding="utf-8-sig").splitlines()
    assert lines[0] == header + ",best_win_rate,best_fixed_win_rate,score"
    assert lines[1].startswith(f"bob,{EXAMPLE},ok,0.")
    assert lines[2:] == [kept + ",,,"]


@pytest.mark.parametrize(("delimiter", "mark"), [(",", "."), (";", ","), (";", "."), ("\t", ",")])
def test_an_update_reads_the_file_as_a_spreadsheet_saves_it(tmp_path, delimiter, mark):
    lines = ["Mark|Model |submission|win_rate", '"A, ""late""\nok"|0|7|0#1', "=B2|1|7|0#2"]
    content = "\n".join(lines).replace("|", delimiter).replace("#", mark)
    path, was_replaced = update_file(tmp_path, content)
    new, kept = read_rows(path, "Model ", delimiter).values()
    assert was_replaced
    assert (new["Mark"], new["win_rate"]) == ('A, "late"\nok', f"0{mark}500000")
    assert (new["submission"], new["score"]) == ("007", f"-0{mark}250000")
    assert (kept["Mark"], kept["win_rate"], kept["score"]) == ("=B2", f"0{mark}2", "")


def test_an_update_keeps_titles_blank_rows_and_unnamed_columns(tmp_path):
    path, was_replaced = update_file(tmp_path, "Homework 5\n\nsubmission,model\nann,0,note\n\n")
    lines = path.read_text(encoding="utf-8-sig").splitlines()
    assert not was_replaced
    assert [line.rstrip(",") for line in lines[:2] + lines[3:5]] == [
        "Homework 5",
        "",
        "ann,0,note",
        "",
    ]
    assert lines[2].startswith("submission,model,,status,")
    assert lines[5].startswith("007,0,,ok,0.500000")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"submission,model\nJos\xe9,0", "byte 20 is not UTF-8"),
        (b"name,model\nann,0", "no header row has the columns submission and model"),
        (b"submission,model\n007,0\n007,0", "2 rows have submission '007' and model '0'"),
        (b"submission,model,score,Score\n", "the column 'score' appears twice"),
        (b'submission,model\nann,"0\nbob,0', "line 3: unexpected end of data"),
    ],
)
def test_an_ambiguous_file_is_refused_and_unchanged(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        update_file(tmp_path, content)
    assert (tmp_path / "grades.csv").read_bytes() == content


def test_earlier_grades_are_never_overwritten(tmp_path, capsys):
    write_files(tmp_path, {"grades.csv": "last year", "a.py": ""})
    assert run_grade(tmp_path / "a.py", "--seconds", 0, "--csv", tmp_path / "grades.csv") == 2
    assert "grades.csv exists" in capsys.readouterr().err
    assert (tmp_path / "grades.csv").read_text() == "last year"


def test_a_file_that_gets_no_row_is_removed(tmp_path):
    with csv_files.create_table(tmp_path / "grades.csv", ["a"]):
        assert (tmp_path / "grades.csv").exists()
    assert list(tmp_path.iterdir()) == []


def test_a_full_disk_names_the_file_and_loses_nothing(tmp_path, monkeypatch):
    def fail(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match=r"No space left on device: .*grades\.csv"):
        update_file(tmp_path, "submission,model\nann,0")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["submission,model\nann,0"]


def test_feedback_file_names_are_safe_and_distinct():
    names = ["ann", "Bob", "bob", "../x", ".._x", "-rf", "é" * 300, "é" * 301]
    stems = [feedback.get_file_stem(name, names) for name in names]
    assert stems[0] == "ann"
    assert len({stem.casefold() for stem in stems}) == len(names)
    assert not [stem for stem in stems if "/" in stem or stem[0] in ".-" or len(stem) > 60]


def test_earlier_feedback_is_kept(tmp_path):
    for text in "first", "second", "third":
        feedback.write_feedback(tmp_path, "ann", [text])
    contents = {path.name: path.read_text() for path in tmp_path.iterdir()}
    assert contents == {"ann.txt": "third", "ann.txt.1": "first", "ann.txt.2": "second"}
