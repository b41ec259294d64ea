"""The Gymnasium environment."""

import random
from types import SimpleNamespace

import gym_env
import gymnasium
import pytest
from gymnasium.utils.env_checker import check_env
from helpers import EXAMPLE

import nfl_model
from nfl_model import NFLStrategy, make_gain


class RandomStartModel(NFLStrategy):
    def initial_position(self):
        return random.randint(20, 90), 4, 10, 24


def make_course_like_model():
    """Return an object with only the course's methods, which draws from `random`."""
    model = nfl_model.make_balanced_game()
    names = "initial_position", "offensive_playbook_size", "result", "game_over", "win"
    return SimpleNamespace(**{name: getattr(model, name) for name in names})


MODELS = {
    "name": "0",
    "number": 3,
    "path": EXAMPLE,
    "object": nfl_model.make_passing_game(),
    "subclass": RandomStartModel([[[make_gain(3, 1), make_gain(9, 2)]]] * 2, [0.5, 0.5]),
    "course": make_course_like_model(),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", MODELS)
def test_passes_check_env_with_no_warning(name):
    check_env(gymnasium.make("NFLStrategy-v0", model=MODELS[name], render_mode="ansi").unwrapped)


@pytest.mark.parametrize("name", MODELS)
def test_a_seed_repeats_games_and_leaves_the_global_generator_alone(name):
    def play_games(seed):
        env, observations = gymnasium.make("NFLStrategy-v0", model=MODELS[name]), []
        env.reset(seed=seed)
        for _ in range(50):
            random.random()
            state = random.getstate()
            observation, _, terminated, _, _ = env.step(1)
            assert observation in env.observation_space
            observations.append(observation.tolist())
            if terminated:
                env.reset()
            assert random.getstate() == state
        return observations

    assert play_games(1) == play_games(1) != play_games(2)


def test_one_game_with_a_known_course():
    model = NFLStrategy([[[make_gain(7, 2)]]], [1], names=["run"], start=(12, 4, 10, 6))
    env = gymnasium.make("NFLStrategy-v0", model=model, render_mode="ansi")
    assert env.reset()[0].tolist() == [12, 4, 10, 6]
    assert env.render() == "1st and 10, 12 yards to go, 0:30 left"
    assert env.step(0)[1:] == (
        0,
        False,
        False,
        {"yards_gained": 7, "ticks_used": 2, "turnover": False},
    )
    assert env.step(0)[1:4] == (1, True, False)
    assert env.render() == "2nd and 3, 5 yards to go, 0:20 left: run, touchdown"
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(0)
    assert model.rng is None


def test_an_agents_regret_is_exact():
    plays = [[[make_gain(9, 1), nfl_model.TURNOVER]], [[make_gain(9, 1)] * 2]]
    model = NFLStrategy(plays, [0.75, 0.25], start=(5, 4, 5, 1))
    assert gym_env.compute_regret(lambda observation: observation.min() - 1, model) == 0.25
    assert gym_env.compute_regret(lambda observation: observation.min(), model) == 0
