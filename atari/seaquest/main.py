"""Learn Seaquest from pixels by n-step deep Q-learning, or play it with a trained model."""

import argparse
import itertools
import os
import sys
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import ale_py
import cv2
import numpy as np
import util
from util import FRAME_SKIP, Array, UserError

# `model` is imported only where it is needed, since TensorFlow takes seconds to load.

GAMES_AT_ONCE = 32  # One update follows each step of all the games.
WARM_UP_STEPS = 2_000  # Something to sample from.
REFILL_STEPS = 50_000  # A trained network would overfit a smaller replay on resuming.
TARGET_PERIOD = 200  # Updates between refreshes of the target network.
FINAL_EPSILON = 0.01
EXPLORING_STEPS = 80_000  # Epsilon falls from 1 over these.
FINAL_STEP_SHARE = 0.05  # The step size falls to this share, which steadies the last model.
DEATH_DELAY = 22  # Steps from a hit until the emulator takes the life.
DIVER_REWARD = 2  # The game pays for a diver only at a rescue, hundreds of steps later.
LATE_POINTS = 5_000  # From here on a lost game may be retried...
RETRY_CHANCE = 0.9
SNAPSHOT_PERIOD = 150  # ...from one to two of these periods, in steps, before its end.
BASE_BYTES = 10**9  # What training needs beside the replay.

SIDE, HISTORY, ACTIONS = 84, 4, 18
NOOP, FIRE, UP = range(3)
DIVER_ICONS, ICON_GREY = (73, [31, 35, 40, 44, 48, 52]), 125  # A pixel of each, and its most.
GRADED_EPISODES, GRADED_STEPS, GRADED_IDLE_FRAMES = 100, 1000, 30
# Sea life waits some 130 frames, so the grader's idle starts give few distinct games.
IDLE_FRAMES = range(130, 1130)

# ------------------------------------------------------------------------- The game


class Console:
    """The game through the grader's eyes."""

    def __init__(self, seed: int, sticky: float) -> None:
        self.ale = util.emulator("seaquest", seed, sticky)
        self.screens = np.zeros((2, 210, 160, 3), np.uint8)
        self.frames: deque[Array] = deque(maxlen=HISTORY)

    def new_game(self, idle_frames: int) -> None:
        self.ale.reset_game()
        for _ in range(idle_frames):
            self.ale.act(NOOP)

    def step(self, action: int) -> float:
        """Hold `action` for four frames, keep what is seen, and return the points."""
        points = 0
        for frame in range(FRAME_SKIP):
            points += self.ale.act(action)
            if frame >= FRAME_SKIP - 2:
                self.ale.getScreenRGB(self.screens[frame % 2])
        grey = cv2.cvtColor(self.screens.max(axis=0), cv2.COLOR_RGB2GRAY)
        self.frames.append(cv2.resize(grey, (SIDE, SIDE), interpolation=cv2.INTER_AREA))
        return points

    def begin_episode(self) -> None:
        self.step(FIRE)
        self.step(UP)
        self.frames.extend([self.frames[-1]] * HISTORY)

    def state(self) -> Array:
        return cv2.merge(list(self.frames))


def divers_shown(frame: Array) -> int:
    return int(np.count_nonzero(frame[DIVER_ICONS] < ICON_GREY))


class Step(NamedTuple):
    frame: Array
    reward: float = 0
    died: bool = False
    last: bool = False  # The game ended on this frame.
    points: float = 0  # These two are for the learning curve, which leaves out retries.
    ends_first_try: bool = False


class Practice(Console):
    """An endless run of games to learn from.

    The fast late levels are the hardest and the least seen. So a game that is lost there is
    mostly taken up again, from shortly before its end.
    """

    def __init__(self, seed: int) -> None:
        super().__init__(seed, sticky=0)
        self.rng = np.random.default_rng(seed)
        self.snapshots: deque[ale_py.ALEState] = deque(maxlen=2)
        self.restart()

    def restart(self) -> None:
        self.is_retry = bool(self.snapshots) and self.rng.random() < RETRY_CHANCE
        if self.is_retry:
            self.snapshots = deque([self.snapshots[0]], maxlen=2)  # The newer may be doomed.
            self.ale.restoreState(self.snapshots[0])
        else:
            self.snapshots.clear()
            # With the grader's one opening, the network learns it by heart and little else.
            self.new_game(int(self.rng.integers(IDLE_FRAMES.stop)))
            self.score = 0.0
        self.age = 0
        self.step(NOOP)
        self.divers = deque([divers_shown(self.frames[-1])], maxlen=HISTORY)  # Six of them blink.

    def advance(self, action: int) -> Step:
        if self.ale.game_over():
            self.restart()
            return Step(self.frames[-1], last=self.ale.game_over())
        lives, divers = self.ale.lives(), max(self.divers)
        points, frame = self.step(action), self.frames[-1]
        self.divers.append(divers_shown(frame))
        self.score, self.age = self.score + points, self.age + 1
        if self.score >= LATE_POINTS and self.age % SNAPSHOT_PERIOD == 0:
            self.snapshots.append(self.ale.cloneState())
        reward = (points > 0) + DIVER_REWARD * (self.divers[-1] == divers + 1)
        died = self.ale.lives() < lives or self.ale.game_over(with_truncation=False)
        last, counts = self.ale.game_over(), not self.is_retry
        return Step(frame, reward, died, last, points * counts, last and counts)


# --------------------------------------------------------------------------- Replay


class Replay:
    """A ring of the latest steps of several games. Arrays are [time, game].

    At each time it holds a frame, then the action taken there and what came of it.
    """

    def __init__(self, length: int, games: int, n: int, discount: float) -> None:
        self.length, self.games, self.n, self.discount = length, games, n, discount
        self.frames = np.zeros((length, games, SIDE, SIDE), np.uint8)
        self.ages = np.zeros((length, games), np.int64)  # Steps since the game began.
        self.last = np.zeros((length, games), bool)  # The game ended on this frame.
        self.actions = np.zeros((length, games), np.int32)
        self.rewards = np.zeros((length, games), np.float32)
        self.died = np.zeros((length, games), bool)
        self.now = 0

    def start(self, frames: Array) -> None:
        self.frames[0] = frames

    def add(self, actions: Array, rewards: Array, died: Array, frames: Array, last: Array) -> None:
        """Record a step. A game's step after its last frame only starts the next game."""
        before, after = self.now % self.length, (self.now + 1) % self.length
        self.actions[before], self.rewards[before], self.died[before] = actions, rewards, died
        if np.any(died):  # The submarine was lost when it was hit, before its slow explosion.
            self.died[np.arange(max(0, self.now - DEATH_DELAY), self.now) % self.length] |= died
        self.frames[after], self.last[after] = frames, last
        self.ages[after] = np.where(self.last[before], 0, self.ages[before] + 1)
        self.now += 1

    def states(self, times: Array, games: Array) -> Array:
        """Return stacks of four frames, oldest first. A game's first frame pads its start."""
        lags = np.minimum(np.arange(HISTORY)[::-1], self.ages[times % self.length, games, None])
        slots = (times[:, None] - lags) % self.length
        states = np.empty((len(times), SIDE, SIDE, HISTORY), np.uint8)
        for state, game, history in zip(states, games.tolist(), slots.tolist(), strict=True):
            cv2.merge([self.frames[slot, game] for slot in history], state)  # NumPy is slower.
        return states

    def latest_states(self) -> Array:
        return self.states(np.full(self.games, self.now), np.arange(self.games))

    def transitions(self, times: Array, games: Array) -> tuple[Array, ...]:
        """Return states, actions, n-step returns, discounts and the states to bootstrap from.

        Death zeroes the discount. A time limit only shortens the return.
        """
        returns, discounts = np.zeros(len(times), np.float32), np.ones(len(times), np.float32)
        later = times.copy()
        for _ in range(self.n):
            at = later % self.length, games
            going = ~self.last[at]
            returns += going * discounts * self.rewards[at]
            discounts *= np.where(going, self.discount * ~self.died[at], 1)
            later += going
        actions = self.actions[times % self.length, games]
        return self.states(times, games), actions, returns, discounts, self.states(later, games)

    def sample(self, count: int, rng: np.random.Generator) -> tuple[Array, ...]:
        oldest = max(0, self.now - self.length + HISTORY)
        times = rng.integers(oldest, self.now - self.n + 1, 2 * count)
        games = rng.integers(self.games, size=2 * count)
        usable = np.flatnonzero(~self.last[times % self.length, games])[:count]
        return self.transitions(times[usable], games[usable])


# ------------------------------------------------------------------------- Training


def epsilon_greedy(greedy: Array, steps: int, rng: np.random.Generator) -> Array:
    epsilon = max(FINAL_EPSILON, 1 - steps / EXPLORING_STEPS)
    explore = rng.random(len(greedy)) < epsilon
    return np.where(explore, rng.integers(ACTIONS, size=len(greedy)), greedy)


def check_memory(frames: int) -> None:
    need, limit = BASE_BYTES + frames * SIDE * SIDE, util.memory_limit()
    if need > 0.9 * limit:
        fits = max(0, int(0.8 * limit - BASE_BYTES)) // (SIDE * SIDE)
        raise UserError(
            f"a replay of {frames:,} frames needs {need / 1e9:.1f} GB of memory, and there are "
            f"{limit / 1e9:.1f}: try a new run with --replay {fits // 10_000 * 10_000}"
        )


class Training:
    """Games, a replay and a network, which advance a step at a time."""

    def __init__(self, run: util.Run) -> None:
        settings = self.settings = argparse.Namespace(**run.settings)
        check_memory(settings.replay)
        length = settings.replay // GAMES_AT_ONCE
        self.replay = Replay(length, GAMES_AT_ONCE, settings.n, settings.discount)

        import model

        self.run, self.rng = run, np.random.default_rng(run.seed)
        plain = run.settings.get("network", "plain") == "plain"  # Format 1 had no other.
        self.learner = model.Learner(model.initial_weights(self.rng, plain))
        self.worker = ThreadPoolExecutor(1)
        seeds = self.rng.integers(util.MAX_SEED, size=GAMES_AT_ONCE).tolist()
        self.games = [Practice(seed) for seed in seeds]
        self.replay.start(np.array([game.frames[-1] for game in self.games]))
        refill = min(run.steps, REFILL_STEPS, settings.replay)
        self.warm_up = settings.n + max(WARM_UP_STEPS, refill) // GAMES_AT_ONCE

    def play(self, actions: Array) -> None:
        """Take a step in each game, and draw the next batch."""
        steps = map(Practice.advance, self.games, actions.tolist(), strict=True)
        frames, rewards, died, last, points, finished = map(np.array, zip(*steps, strict=True))
        self.replay.add(actions, rewards, died, frames, last)
        self.run.record(points, finished)
        if self.replay.now >= self.warm_up:
            self.batch = self.replay.sample(self.settings.batch, self.rng)

    def step(self) -> None:
        learner, replay = self.learner, self.replay
        greedy = learner.greedy(replay.latest_states()).numpy()
        actions = epsilon_greedy(greedy, self.run.steps, self.rng)
        if replay.now < self.warm_up:
            self.play(actions)
            return
        if (replay.now - self.warm_up) % TARGET_PERIOD == 0:
            learner.refresh_target()
            share = 1 - (1 - FINAL_STEP_SHARE) * self.run.progress()
            learner.step_size.assign(share * self.settings.step_size)
        update = self.worker.submit(learner.update, *self.batch)
        self.play(actions)  # On another core, since TensorFlow lets go of Python's lock.
        update.result()


def train(args: argparse.Namespace) -> None:
    with util.Run(args) as run:
        training = Training(run)

        import model

        learner = training.learner
        run.train(learner, training.step, lambda folder: model.save(learner.weights(), folder))


def export(args: argparse.Namespace) -> None:
    lock = util.claim_folder(args.out, must_be_empty=True)

    import model

    model.save(model.load_weights(args.model), args.out)
    os.close(lock)


# -------------------------------------------------------------------------- Playing


Player = Callable[[Array], int]


def whole_game(player: Player, seed: int, sticky: float) -> util.Game:
    console = Console(seed, sticky)
    # 37 shares no factor with the count, so a thousand seeds in a row all start differently.
    console.new_game(IDLE_FRAMES[37 * seed % len(IDLE_FRAMES)])
    console.begin_episode()
    while not console.ale.game_over():
        action = player(console.state())
        yield action, console.step(action), console.screens[1]


def graded_episodes(player: Player, seed: int) -> Iterator[int]:
    """Yield each episode's count of rewarded steps. One lasts a life, or GRADED_STEPS."""
    console, rng = Console(seed, sticky=0), np.random.default_rng(seed)
    for episode in itertools.count():
        if episode == 0 or console.ale.game_over():
            console.new_game(int(rng.integers(1, GRADED_IDLE_FRAMES + 1)))
        else:
            console.step(NOOP)
        console.begin_episode()
        lives, score = console.ale.lives(), 0
        for _ in range(GRADED_STEPS):
            score += console.step(player(console.state())) > 0
            if console.ale.game_over() or 0 < console.ale.lives() < lives:
                break
            lives = console.ale.lives()
        yield score


def play(args: argparse.Namespace) -> None:
    if args.graded and (args.games or args.gif or args.sticky):
        raise UserError("--graded has the grader's rules: leave out --games, --gif and --sticky")

    import model

    predict = model.load(args.model)

    def player(state: Array) -> int:
        return int(predict(state[None]).argmax())

    if not args.graded:
        util.play_games(lambda seed: whole_game(player, seed, args.sticky or 0), args)
        return
    total = 0
    episodes = itertools.islice(graded_episodes(player, args.seed), GRADED_EPISODES)
    for number, score in enumerate(episodes):
        print(f"episode {number + 1}: {score}", flush=True)
        total += score
    print(f"the grader's score, the sum of {GRADED_EPISODES} episodes:\n{total}", flush=True)


def command_line() -> util.CommandLine:
    commands = util.CommandLine("seaquest", __doc__, Path(__file__).resolve().parent)
    setting, bounded = commands.setting, util.bounded
    networks = ["histogram", "plain"]
    setting("--network", networks[0], "plain has one output an action", choices=networks)
    setting("--n", 6, "steps in a return", type=bounded(int, 1, 100))
    setting("--discount", 0.99, "for each step", type=bounded(float, 0, 1))
    setting("--step-size", 6e-4, "Adam's, at the start", type=bounded(float, 0, 1))
    setting("--batch", 128, "transitions in an update", type=bounded(int, 1, 10_000))
    setting("--replay", 500_000, "frames kept, 7 kB each", type=bounded(int, 10_000))
    commands.play.add_argument("--graded", action="store_true", help="print the grader's score")
    add = commands.commands.add_parser("export", help="write a checkpoint anew").add_argument
    add("--model", metavar="DIR", type=Path, required=True, help="the checkpoint's folder")
    add("--out", metavar="DIR", type=Path, required=True, help="a new or empty folder")
    return commands


if __name__ == "__main__":
    sys.exit(command_line().run(train=train, play=play, export=export))
