"""The course's module, as a submission sees it: seven public methods. It is not a sandbox."""

import io
import pickle
import random

import nfl_model

TYPE_CHECKING = False  # This file runs under the submission's Python, which may be 3.5.
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any, NoReturn

    from nfl_model import Outcome, Plays, Policy, Position

__all__ = ["NFLStrategy", "random"]  # What `import *` gives from the course's module.

_models = []  # type: list[nfl_model.NFLStrategy]
private_name_accesses = []  # type: list[str]


class NFLStrategy:
    """The course's class, which hides the stand-in's other members."""

    def __init__(self, plays: "Plays", prob: "Sequence[float]") -> None:
        _attach_model(self, nfl_model.NFLStrategy(plays, prob))

    def initial_position(self) -> "Position":
        return _get_model(self).initial_position()

    def offensive_playbook_size(self) -> int:
        return _get_model(self).offensive_playbook_size()

    def defensive_playbook_size(self) -> int:
        return _get_model(self).defensive_playbook_size()

    def result(self, pos: "Position", offensive_play: int) -> "tuple[Position, Outcome]":
        return _get_model(self).result(pos, offensive_play)

    def game_over(self, pos: "Position") -> bool:
        return _get_model(self).game_over(pos)

    def win(self, pos: "Position") -> bool:
        return _get_model(self).win(pos)

    def simulate(self, policy: "Policy", n: int) -> float:
        return _get_model(self).simulate(policy, n)

    def __getattr__(self, name: str) -> "NoReturn":
        if name.startswith("_") and not name.endswith("__"):
            private_name_accesses.append(name)  # Recorded, as the submission may catch the error.
        raise AttributeError("the course's model has no public {!r}".format(name))

    def __reduce__(self) -> "tuple[Any, ...]":
        data = io.BytesIO()
        _ModelPickler(data).dump(_get_model(self))
        return _unpickle_model, (data.getvalue(),)


def wrap_model(model: nfl_model.NFLStrategy) -> NFLStrategy:
    return _attach_model(NFLStrategy.__new__(NFLStrategy), model)


def count_steps() -> int:
    """Return the number of steps taken by every wrapped model, copies included."""
    return sum(model.step_count for model in _models)


def _attach_model(wrapper: NFLStrategy, model: nfl_model.NFLStrategy) -> NFLStrategy:
    _models.append(model)
    object.__setattr__(wrapper, "__model__", model)
    if type(wrapper) is NFLStrategy:  # Delegation would slow each step. Subclasses need it.
        for name in "result", "game_over", "win":
            setattr(wrapper, name, getattr(model, name))
    return wrapper


def _get_model(wrapper: NFLStrategy) -> nfl_model.NFLStrategy:
    model = object.__getattribute__(wrapper, "__model__")  # type: nfl_model.NFLStrategy
    return model


# The stand-in's classes are pickled by persistent ID, since in a submission's process
# the module name `nfl_model` may belong to one of its helpers.
_CLASSES = [nfl_model.NFLStrategy, nfl_model.Odds]


class _ModelPickler(pickle.Pickler):
    def persistent_id(self, value: "Any") -> "int | None":
        return _CLASSES.index(value) if type(value) is type and value in _CLASSES else None


class _ModelUnpickler(pickle.Unpickler):
    def persistent_load(self, index: int) -> type:
        return _CLASSES[index]


def _unpickle_model(data: bytes) -> NFLStrategy:
    return wrap_model(_ModelUnpickler(io.BytesIO(data)).load())
