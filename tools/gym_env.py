"""The game as a Gymnasium environment. Importing this module registers `NFLStrategy-v0`."""

import contextlib
import copy
import operator
import os
import random
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, SupportsIndex

TOOLS_DIRECTORY = Path(__file__).resolve().parent
sys.path += [str(TOOLS_DIRECTORY), str(TOOLS_DIRECTORY.parent)]

import cli
import gymnasium
import narration
import numpy as np
from numpy.typing import NDArray

import nfl_model
from nfl_model import NFLStrategy

type Observation = NDArray[np.int64]
type ModelSource = str | int | os.PathLike[str] | NFLStrategy

CUSTOM_FIELD_BOUND = 10**4  # Bounds the observations of a model that has its own rules.


def resolve_model(source: ModelSource) -> NFLStrategy:
    """Return the model for a name or a path. Any object with the course's methods is one."""
    model: Any = source
    return model if hasattr(model, "result") else nfl_model.load_model(model)


class NFLStrategyEnv(gymnasium.Env[Observation, SupportsIndex]):
    """An observation is (yards to score, downs left, yards to a first down, ticks left).

    An action is the index of a play. The reward is 1 for a win, and otherwise 0.
    """

    metadata = {"render_modes": ["ansi"], "render_fps": 1}  # noqa: RUF012

    def __init__(self, model: ModelSource = "0", render_mode: str | None = None) -> None:
        if render_mode not in (None, "ansi"):
            raise ValueError(f"render_mode must be 'ansi' or None, not {render_mode!r}")
        self.render_mode, self.rng = render_mode, random.Random()
        self.model = copy.copy(resolve_model(model))  # The caller's model keeps its generator.
        self.has_own_rules = any(
            nfl_model.overrides_method(self.model, name)
            for name in ("initial_position", "result", "advance")
        )
        if self.has_own_rules:
            low, high = -CUSTOM_FIELD_BOUND, [CUSTOM_FIELD_BOUND] * 4
        else:
            yards, downs = self.model.FIELD_YARDS, self.model.DOWNS
            low, high = (
                0,
                list(
                    map(max, (yards, downs, yards, 1), self.model.initial_position(), strict=True)
                ),
            )
        if isinstance(self.model, NFLStrategy):
            self.model.rng = None if self.has_own_rules else self.rng
        self.observation_space = gymnasium.spaces.Box(low, np.array(high), dtype=np.int64)
        self.action_space = gymnasium.spaces.Discrete(self.model.offensive_playbook_size())
        self.position: tuple[int, int, int, int] | None = None
        self.last_step: tuple[tuple[int, ...], int, tuple[int, int, bool]] | None = None

    @contextlib.contextmanager
    def _use_own_generator(self) -> Iterator[None]:
        """A model with its own rules may draw from `random`, so its state is swapped."""
        if not self.has_own_rules:
            yield
            return
        global_state = random.getstate()
        random.setstate(self.rng.getstate())
        try:
            yield
        finally:
            self.rng.setstate(random.getstate())
            random.setstate(global_state)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        self.rng.seed(int(self.np_random.integers(2**63)))
        with self._use_own_generator():
            self.position, self.last_step = self.model.initial_position(), None
        return np.array(self.position, dtype=np.int64), {}

    def step(self, action: SupportsIndex) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        if self.position is None or self.model.game_over(self.position):
            raise gymnasium.error.ResetNeeded("step() needs a game in progress: call reset()")
        position, play = self.position, operator.index(action)
        with self._use_own_generator():
            self.position, outcome = self.model.result(position, play)
        self.last_step = position, play, outcome
        terminated = bool(self.model.game_over(self.position))
        reward = float(terminated and self.model.win(self.position))
        info = dict(zip(("yards_gained", "ticks_used", "turnover"), outcome, strict=True))
        return np.array(self.position, dtype=np.int64), reward, terminated, False, info

    def render(self) -> str | None:
        """Describe the latest step, or the first position before any step."""
        if self.render_mode is None or self.position is None:
            return None
        if self.last_step is None:
            return narration.describe_position(self.model, self.position)
        position, play, outcome = self.last_step
        name = self.model.names[play] if hasattr(self.model, "names") else f"play {play}"
        description = narration.describe_outcome(self.model, position, outcome, self.position)
        situation = narration.describe_position(self.model, position)
        return cli.escape_text(f"{situation}: {name}, {description}", "utf-8")


def compute_regret(
    agent: Callable[[Observation], SupportsIndex], model: ModelSource = "0"
) -> float:
    """Return the optimal win rate less the exact win rate of a deterministic agent."""
    game = resolve_model(model)
    win_rate = nfl_model.exact_win_rate(
        game, lambda position: operator.index(agent(np.array(position, dtype=np.int64)))
    )
    return max(0.0, nfl_model.best_win_rate(game) - win_rate)


if "NFLStrategy-v0" not in gymnasium.registry:
    gymnasium.register("NFLStrategy-v0", entry_point=f"{__name__}:NFLStrategyEnv")
