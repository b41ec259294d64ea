"""Reading JSON playbooks: what loads, and each error's message."""

import json
import pickle
import re
from collections import Counter

import cli
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nfl_model
from nfl_model import PlaybookError

EXAMPLE = cli.PROJECT_DIRECTORY / "docs" / "example.json"
TEXT = EXAMPLE.read_text(encoding="utf-8")
ROW = [[1, 1, False]] * 3


@pytest.fixture
def load_bytes(tmp_path):
    def write_and_load(content):
        path = tmp_path / "my book.json"
        path.write_bytes(content)
        return nfl_model.load_model(str(path))

    return write_and_load


def edit_example(**changes):
    return json.dumps({**json.loads(TEXT), **changes}).encode()


def add_defense_call(first):
    return edit_example(defense_calls=[first, {"weights": [1, 1]}])


def add_condition(**ranges):
    return add_defense_call({"when": ranges, "weights": [1, 1]})


def test_defenses_and_their_calls_load(load_bytes):
    first = {"when": {"downs": [1, 2], "distance": [7, 99]}, "weights": [0, 2.5]}
    model = load_bytes(
        edit_example(defenses=["base", " blitz"], defense_calls=[first, {"weights": [3, 1]}])
    )
    assert model.defenses == ["base", "blitz"]
    assert model.odds((40, 2, 7, 12)).weights == [0, 1]
    assert model.odds((40, 3, 7, 12)).weights == [0.75, 0.25]


def test_the_example_loads_completely():
    model = nfl_model.load_model(str(EXAMPLE))
    assert model.names == ["run", "pass"]
    assert model.initial_position() == (40, 4, 10, 12)
    probabilities = Counter()
    for outcome, probability in model.odds(model.initial_position()).iterate_outcomes(1):
        probabilities[outcome] += probability
    assert dict(probabilities) == pytest.approx(
        {
            (14, 2, False): 0.25,
            (0, 1, False): 0.45,
            (30, 3, False): 0.05,
            (8, 2, False): 0.2,
            (0, 1, True): 0.05,
        }
    )


@pytest.mark.parametrize("number", range(4))
def test_an_integer_names_a_built_in_model(number):
    assert pickle.dumps(nfl_model.load_model(number)) == pickle.dumps(
        nfl_model.load_model(str(number))
    )


@pytest.mark.parametrize("name", [4, -1, True, 1.0, None])
def test_another_number_is_not_opened_as_a_file_descriptor(name):
    with pytest.raises(PlaybookError, match=f"name is {name}, but a model is 0, 1, 2, 3 or"):
        nfl_model.load_model(name)


def test_the_largest_values_load(load_bytes):
    plays = [[[[1000, 360, True], [-1000, 0, False], [0, 1, False]]] * 100] * 2
    assert (
        load_bytes(edit_example(plays=plays, start=[99, 4, 99, 360])).defensive_playbook_size()
        == 100
    )


def test_names_and_start_are_optional(load_bytes):
    model = load_bytes(b'{"probabilities": [1], "plays": [[[[10.0, 3, 0]]]]}')
    assert model.names == ["play 0"]
    assert model.result(model.initial_position(), 0) == ((70, 4, 10, 21), (10, 3, False))


def test_a_file_saved_on_windows_reads_the_same(load_bytes):
    windows = load_bytes(TEXT.replace("\n", "\r\n").encode("utf-8-sig"))
    assert pickle.dumps(windows) == pickle.dumps(load_bytes(TEXT.encode()))


def test_thirds_may_be_rounded(load_bytes):
    typed, exact = (load_bytes(edit_example(probabilities=[third] * 3)) for third in (0.333, 1 / 3))
    assert nfl_model.best_win_rate(typed) == pytest.approx(nfl_model.best_win_rate(exact))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "line 1, column 1: bad JSON"),
        (b'{\n"plays": [1 2]}', "line 2, column 13: bad JSON"),
        (b"[" * 100000, "nested too deeply"),
        (b" " * (nfl_model.MAX_FILE_BYTES + 1), "over 20,000,000 bytes"),
        (TEXT.encode("utf-16"), "save the file as UTF-8"),
        (b"[]", "the file must be an object"),
        (b'{"probabilities": [1]}', "plays must be a list of 1 to 200 plays; found nothing"),
        (b'{"plays": [], "plays": []}', '"plays" appears twice'),
        (edit_example(strat=[1, 1, 1, 1]), 'found "strat"'),
        (edit_example(probabilities=[0.5, 0.3, 0.1]), "must sum to 1, not 0.9"),
        (edit_example(probabilities=[50, 40, 10]), "probabilities[0] must be a number from 0 to 1"),
        (edit_example(probabilities=[0.5, float("nan"), 0.5]), "probabilities[1]"),
        (edit_example(probabilities=[1 / 101] * 101), "1 to 100 numbers; found a list of 101"),
        (add_condition(ticks=[0, 0]), "when.ticks[1] must be an integer from 1"),
        (edit_example(plays=[]), "plays must be a list of 1 to 200 plays; found a list of 0"),
        (edit_example(plays=[[ROW]] * 201), "1 to 200 plays; found a list of 201"),
        (edit_example(plays=[[ROW] * 101]), "plays[0] must be a list of 1 to 100 defenses"),
        (edit_example(plays=[[ROW, ROW], [ROW]]), "plays[1] must be a list of 2 defenses"),
        (edit_example(plays=[[ROW], [ROW[:2]]]), "plays[1][0] must be a list of 3 outcomes"),
        (edit_example(plays=[[[*ROW[:2], [1, -1, False]]]]), "plays[0][0][2]: ticks"),
        (edit_example(plays=[[[*ROW[:2], [1.5, 1, False]]]]), "plays[0][0][2]: yards"),
        (edit_example(plays=[[[*ROW[:2], [1, 1, "false"]]]]), "plays[0][0][2]: turnover"),
        (edit_example(plays=[[[*ROW[:2], [1001, 1, False]]]]), "from -1000 to 1000; found 1001"),
        (edit_example(start=[5, 0, 5, 24]), "start: downs must be an integer from 1 to 4; found 0"),
        (edit_example(names=["run", " "]), "names[1] must be a name"),
        (edit_example(names=["run"]), "names must be a list of 2 names"),
        (edit_example(names=["run", 7]), "names[1] must be a name"),
        (edit_example(start=[100, 4, 10, 24]), "start: yards must be an integer from 1 to 99"),
        (edit_example(start=[5, 4, 10, 24]), "start: distance must be an integer from 1 to 5"),
        (edit_example(start=[80, 4, 10, 361]), "start: ticks"),
        (
            edit_example(defenses=["base"]),
            "defenses must be a list of 2 names, one for each defense",
        ),
        (edit_example(defense_calls=[]), "defense_calls must be a list of 1 to 200 calls"),
        (edit_example(defense_calls=[[1, 1]]), "defense_calls[0] must be an object"),
        (
            edit_example(defense_calls=[{"weights": [1]}]),
            "defense_calls[0].weights must be a list of 2",
        ),
        (edit_example(defense_calls=[{"weights": [1, -1]}]), "defense_calls[0].weights[1] must be"),
        (
            edit_example(defense_calls=[{"weights": [0, 0]}]),
            "defense_calls[0].weights must not all be",
        ),
        (
            edit_example(defense_calls=[{"when": {"downs": [1, 1]}}]),
            "defense_calls[0] is the last call",
        ),
        (add_defense_call({"weights": [1, 1]}), 'defense_calls[0] needs a "when"'),
        (
            add_defense_call({"if": {}, "weights": [1, 1]}),
            "each key of defense_calls[0] must be one of",
        ),
        (
            add_condition(down=[1, 2]),
            "each key of defense_calls[0].when must be one of yards, downs",
        ),
        (add_condition(downs=2), "defense_calls[0].when.downs must be a list of 2 numbers"),
        (
            add_condition(downs=[5, 9]),
            "defense_calls[0].when.downs[0] must be an integer from 0 to 4",
        ),
        (
            add_condition(yards=[20, 10]),
            "defense_calls[0].when.yards[1] must be an integer from 20",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_error_is_one_line_with_its_json_path(load_bytes, content, message):
    with pytest.raises(PlaybookError, match=re.escape(message)) as caught:
        load_bytes(content)
    assert "my book.json" in str(caught.value)
    assert "\n" not in str(caught.value)


json_values = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 12) | st.floats() | st.text(max_size=2),
    lambda inner: st.lists(inner, max_size=4),
)


@given(st.sampled_from(nfl_model.FILE_KEYS), json_values)
def test_any_json_is_refused_or_playable(key, value):
    try:
        model = nfl_model.parse_playbook({**json.loads(TEXT), key: value})
    except PlaybookError as error:
        is_handled = key in str(error) or "probabilit" in str(error)
    else:
        is_handled = 0 <= model.simulate(lambda position: 0, 3) <= 1
    assert is_handled
