"""A policy gradient over all three moves at once, by a Q critic that learns from a replay."""

from collections import deque
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from agent import BATCH, MOVES, STEP_SIZE, Agent, Play, Rollout, advantages
from court import PADDLE_COLUMNS, PIXELS, RIVAL_COLUMNS, SIDE, smooth_basis, tents
from network import OUTPUT_SCALE, Adam, Array, Network
from scipy.sparse import block_diag, csr_array, diags_array, vstack
from scipy.special import log_softmax, softmax

HIDDEN = 96  # The most that keeps the model under 5 MB.
PADDLE_GAIN = 0.3  # A paddle has eight times the ball's pixels, and would drown it.
CRITIC_HIDDEN, CRITIC_BATCH, CRITIC_STEP_SIZE = 128, 256, 1e-3
TRACE_DECAY = 0.8
KEPT_ROLLOUTS, DRAWN_ROLLOUTS = 40, 12
ACTOR_UPDATES = 32  # In each round.
GRADIENT_GAIN = 20  # Q-values differ little, and Adam's epsilon would swamp their gradient.
TEMPERATURE = 0.004  # Moves whose Q-values are about this close all stay in play.
FINAL_SHARE = 0.1  # Of the temperature and of the critic's step size.


def describe(sightings: Array) -> Array:
    """Return the critic's input for each of a rollout's sightings after the first."""
    now, before = (part.reshape(-1, part.shape[2]).T for part in (sightings[1:], sightings[:-1]))
    x, y, paddle, rival, move = now
    dx, dy, paddle_speed, rival_speed, _ = now - before
    in_play = (x > 0) & (before[0] > 0)
    dx, dy = dx * in_play, dy * in_play
    columns = [
        *(place / 40 - 2 for place in (x, y, paddle, rival)),
        *(dx / 4, dy / 5, paddle_speed / 10, rival_speed / 8, in_play, np.sign(dx)),
        (y - paddle) / 20,
        np.clip(y - rival, -30, 30) / 10,
        # A network is slow to find sharp edges in a plain number.
        tents(x, np.linspace(10, 150, 15)),
        tents(y, np.linspace(0, 160, 9)),
        tents(dy, np.linspace(-12, 12, 7)),
        tents(paddle, np.linspace(0, 160, 9)),
        tents(y - paddle, np.linspace(-40, 40, 13)),
        # The paddle lags, so the latest moves have yet to show.
        *(tents(recent, np.arange(len(MOVES))) for recent in (move, before[-1])),
    ]
    return np.column_stack(columns).astype(np.float32)


def expected_gradient(logits: Array, q_values: Array, temperature: float) -> Array:
    """Return the gradient at the logits of minus the mean Q-value and entropy bonus."""
    log_chances = log_softmax(logits, axis=1)
    chances, worth = np.exp(log_chances), q_values - temperature * log_chances
    advantage = worth - (chances * worth).sum(axis=1, keepdims=True)
    return np.asarray(-chances * advantage / len(logits))


class ActorCritic(Agent):
    """Learns from its latest rollouts on one core while it plays the next on another."""

    def __init__(self, seed: int) -> None:
        on_paddle = np.isin(np.arange(PIXELS) % SIDE, RIVAL_COLUMNS + PADDLE_COLUMNS)
        bumps = diags_array(np.where(on_paddle, PADDLE_GAIN, 1.0)) @ smooth_basis()
        super().__init__(seed, csr_array(block_diag([bumps, bumps]), dtype=np.float32), HIDDEN)
        inputs = describe(np.zeros((2, 1, 5))).shape[1]
        sizes = [inputs, CRITIC_HIDDEN, CRITIC_HIDDEN, len(MOVES)]
        scales = [(2 / inputs) ** 0.5, (2 / CRITIC_HIDDEN) ** 0.5, OUTPUT_SCALE]
        self.critic = Network.random(sizes, self.rng, scales)
        self.adams.append(Adam(self.critic))
        self.replay: deque[tuple[Rollout, csr_array, Array]] = deque(maxlen=KEPT_ROLLOUTS)
        self.worker = ThreadPoolExecutor(1)
        (self.replay_rng,) = self.rng.spawn(1)  # Threads that shared one would not repeat.

    def train(self, play: Play, time_left: float) -> None:
        policy = self.policy()
        learning = self.worker.submit(self.learn, time_left)
        rollout = play(policy)
        learning.result()
        self.replay.append((rollout, rollout.inputs @ self.basis, describe(rollout.sightings)))

    def lessons(self, rollout: Rollout, x: csr_array, views: Array) -> tuple[Array, ...]:
        """Return each step's two inputs, its action, and its λ-return under today's networks."""
        chances = softmax(self.actor.forward(x)[0], axis=1)
        values = (chances * self.critic.forward(views)[0]).sum(axis=1)
        values = values.reshape(len(rollout.rewards) + 1, -1)
        returns = values[:-1] + advantages(rollout.rewards, values, rollout.game_over, TRACE_DECAY)
        return x[: returns.size], views[: returns.size], rollout.actions.ravel(), returns.ravel()

    def learn(self, time_left: float) -> None:
        if not self.replay:
            return
        drawn = self.replay_rng.permutation(len(self.replay))[:DRAWN_ROLLOUTS]
        parts, *rest = zip(*(self.lessons(*self.replay[i]) for i in drawn), strict=True)
        inputs, (views, actions, returns) = vstack(parts), map(np.concatenate, rest)
        order = self.replay_rng.permutation(len(actions))
        share = FINAL_SHARE + (1 - FINAL_SHARE) * time_left
        for rows in order.reshape(-1, CRITIC_BATCH):
            q_values, layers = self.critic.forward(views[rows])
            errors = np.eye(len(MOVES))[actions[rows]] * (q_values - returns[rows, None])
            gradients = self.critic.backward(layers, errors / CRITIC_BATCH)
            self.adams[1].descend(gradients, CRITIC_STEP_SIZE * share)
        for rows in order.reshape(-1, BATCH)[:ACTOR_UPDATES]:
            logits, layers = self.actor.forward(inputs[rows])
            q_values, _ = self.critic.forward(views[rows])
            gradient = GRADIENT_GAIN * expected_gradient(logits, q_values, TEMPERATURE * share)
            self.adams[0].descend(self.actor.backward(layers, gradient), STEP_SIZE * time_left)
