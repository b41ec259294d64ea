"""Remove one part from the learner, to measure what that part contributes."""

import math

TYPE_CHECKING = False  # Workers import this file, so it runs on Python 3.5.
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Ablation = Callable[[Any], dict[str, object]]  # From the module to its replaced attributes.
    FeatureRow = tuple[tuple[object, ...], float, float]


def edit_features(edit: "Callable[[list[FeatureRow]], list[FeatureRow]]") -> "Ablation":
    def make_patch(qfl: "Any") -> "dict[str, object]":
        extract_features = qfl.extract_features
        return {"extract_features": lambda position: edit(extract_features(position))}

    return make_patch


def remove_tiling(name: str) -> "Ablation":
    def filter_rows(rows: "list[FeatureRow]") -> "list[FeatureRow]":
        other_rows = [row for row in rows if row[0][0] != name]
        if len(other_rows) == len(rows):
            raise KeyError("extract_features has no tiling named {!r}".format(name))
        return other_rows

    return edit_features(filter_rows)


# By the name of the removed part.
ABLATIONS = {
    "nothing": lambda qfl: {},
    "batches": lambda qfl: {"BATCH_SCALE": 0.0},
    "larger batches for close calls": lambda qfl: {"HALF_BATCH_GAP": math.inf},
    "shared weights": edit_features(lambda rows: [(key, 0.0, a + b) for key, a, b in rows]),
    "optimism": lambda qfl: {"INITIAL_Q": 0.0},
    "random plays": lambda qfl: {"EPSILON": 0.0},
    "the end-game tiling": remove_tiling("end game"),
    "the exact position": remove_tiling("position"),
}  # type: dict[str, Ablation]


def apply_ablation(part: str, qfl: "Any") -> None:
    for name, value in ABLATIONS[part](qfl).items():
        getattr(qfl, name)  # Setting a name that no longer exists would silently change nothing.
        setattr(qfl, name, value)
