"""Learn Pong from pixels by policy gradient, or play it with a trained model."""

import argparse
import os
import sys
from pathlib import Path

# The products are small, and NumPy's idle threads would spin on the emulator's cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import ale_py
import numpy as np
from actor_critic import ActorCritic
from agent import MOVES, PPO, Reinforce, Rollout, sample_actions
from court import PIXELS, difference, locate, preprocess
from network import Array, Network
from scipy.sparse import vstack

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent / "seaquest"))

import util  # noqa: E402

GAMES_AT_ONCE = 16
ROLLOUT_STEPS = 128
MAX_IDLE_FRAMES = 30  # At the start of a game, as is usual on Atari.
MODEL_FILE = "pong.npz"
METHODS = {"actor-critic": ActorCritic, "ppo": PPO, "reinforce": Reinforce}


def load_model(folder: Path) -> tuple[Network, float]:
    """Return the policy, and the stickiness that it was trained with."""
    with util.reading_arrays(folder / MODEL_FILE, "Pong model") as saved:
        w1, w2, sticky = saved["w1"], saved["w2"], float(saved["sticky"])
        fits = w1.shape in ((PIXELS, len(w2)), (2 * PIXELS, len(w2)))  # Formats 1 and 2.
        fits &= w2.shape == (len(w2), len(MOVES))
        is_real = all(w.dtype.kind == "f" and np.isfinite(w).all() for w in (w1, w2))
        if not (fits and is_real and 0 <= sticky <= 1):
            raise ValueError("these are no weights and stickiness")
    return Network(w1, w2), sticky


class Courts:
    """Games that are played side by side."""

    def __init__(self, run: util.Run, centred: bool) -> None:
        self.run, self.centred = run, centred
        self.games = ale_py.AtariVectorEnv(
            "pong",
            GAMES_AT_ONCE,
            repeat_action_probability=run.settings["sticky"],
            img_height=210,
            img_width=160,
            stack_num=1,
            maxpool=False,
            noop_max=MAX_IDLE_FRAMES,
            use_fire_reset=False,
            reward_clipping=False,
            autoreset_mode="SameStep",
        )
        self.restart(run.seed)

    def restart(self, seed: int | None = None) -> None:
        screens = self.games.reset(seed=seed)[0][:, 0]
        self.frames = preprocess(screens)
        self.moved = difference(self.frames, self.frames, self.centred)
        self.sightings = [np.column_stack([locate(screens), np.zeros(GAMES_AT_ONCE)])] * 2

    def play(self, policy: Network, rng: np.random.Generator, whole_games: bool) -> Rollout:
        """Play on for ROLLOUT_STEPS, or else one whole game on each court."""
        blank, playing = np.zeros_like(self.frames), np.ones(GAMES_AT_ONCE, bool)
        inputs, seen = [self.moved], [difference(self.frames, blank)]
        sightings = self.sightings = self.sightings[-2:]
        steps: list[tuple[Array, Array, Array]] = []
        while playing.any() if whole_games else len(steps) < ROLLOUT_STEPS:
            actions = sample_actions(policy, self.moved, rng)
            screens, rewards, terminated, truncated, _ = self.games.step(MOVES[actions])
            game_over = terminated | truncated
            previous, self.frames = self.frames, preprocess(screens[:, 0])
            previous[game_over] = self.frames[game_over]
            self.moved = difference(self.frames, previous, self.centred)
            inputs.append(self.moved)
            seen.append(difference(self.frames, blank))
            sightings.append(np.column_stack([locate(screens[:, 0]), actions]))
            steps.append((actions, rewards * playing, game_over))
            self.run.record(rewards, game_over, playing)
            if whole_games:
                playing &= ~game_over
        if whole_games:
            self.restart()
        outcomes = map(np.array, zip(*steps, strict=True))
        return Rollout(vstack(inputs), vstack(seen), np.array(sightings), *outcomes)


def train(args: argparse.Namespace) -> None:
    with util.Run(args) as run:
        whole_games = run.settings["method"] == "reinforce"
        agent = METHODS[run.settings["method"]](run.seed)
        courts = Courts(run, agent.centred)

        def step() -> None:
            time_left = 1 - run.progress()
            agent.train(lambda policy: courts.play(policy, agent.rng, whole_games), time_left)

        def save_model(folder: Path) -> None:
            w1, w2 = agent.policy().weights
            util.write_arrays(folder / MODEL_FILE, w1=w1, w2=w2, sticky=run.settings["sticky"])

        run.train(agent, step, save_model)


def whole_game(policy: Network, seed: int, sticky: float) -> util.Game:
    """Play one game. The moves are drawn: a greedy player can repeat a lost rally."""
    ale, rng = util.emulator("pong", seed, sticky), np.random.default_rng(seed)
    for _ in range(rng.integers(MAX_IDLE_FRAMES + 1)):
        ale.act(ale_py.Action.NOOP)
    joystick, previous = ale.getMinimalActionSet(), preprocess(ale.getScreenGrayscale()[None])
    while not ale.game_over():
        frame = preprocess(ale.getScreenGrayscale()[None])
        moved = difference(frame, previous, centred=len(policy.weights[0]) > PIXELS)
        action = int(MOVES[sample_actions(policy, moved, rng)[0]])
        previous = frame
        points = sum(ale.act(joystick[action]) for _ in range(util.FRAME_SKIP))
        yield action, points, ale.getScreenRGB()


def play(args: argparse.Namespace) -> None:
    policy, trained_sticky = load_model(args.model)
    sticky = trained_sticky if args.sticky is None else args.sticky
    print(f"sticky actions: {sticky:g}")
    util.play_games(lambda seed: whole_game(policy, seed, sticky), args)


if __name__ == "__main__":
    commands = util.CommandLine("pong", __doc__, shipped_model=HERE)
    commands.setting("--sticky", 0.25, util.STICKY_HELP, type=util.bounded(float, 0, 1))
    commands.setting("--method", "actor-critic", "reinforce is the assignment's", choices=METHODS)
    sys.exit(commands.run(train=train, play=play))
