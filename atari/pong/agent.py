"""The policy, and two gradients from its own latest games: REINFORCE and PPO."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from court import PIXELS, smooth_basis
from network import Adam, Array, Network
from scipy.sparse import csr_array, hstack
from scipy.special import log_softmax

MOVES = np.array([0, 2, 3])  # Stay, up and down, in the emulator's numbering.

HIDDEN = 128
CRITIC_HIDDEN = 64  # The critic is apart: one that shares the hidden layer stalls.
DISCOUNT = 0.99
TRACE_DECAY = 0.9  # How far an advantage trusts the rewards over the critic.
EPOCHS = 4  # The emulator costs more than learning does, so samples are reused...
CLIP = 0.2  # ...until an action's chance has changed by this share.
BATCH = 512
STEP_SIZE = 1.5e-3  # Falls to zero over the run.
REINFORCE_STEP_SIZE = 4e-4  # At 5e-3 its noisy gradient soon fixes the policy on one move.
ENTROPY_BONUS = 0.01  # Keeps trying other moves. It falls to zero as well.


def sample_actions(policy: Network, inputs: csr_array, rng: np.random.Generator) -> Array:
    """Draw an index into MOVES for each row, by the softmax of the policy's outputs."""
    logits, _ = policy.forward(inputs)
    return np.asarray((logits + rng.gumbel(size=logits.shape)).argmax(axis=1))


class Rollout(NamedTuple):
    """Steps of several games at once. Arrays are [step, game], and inputs follow suit."""

    inputs: csr_array  # It has one more step than the rest, to bootstrap from.
    frames: csr_array  # So has this.
    sightings: Array  # What `locate` found, and the move before. It has one earlier step too.
    actions: Array
    rewards: Array
    game_over: Array


Play = Callable[[Network], Rollout]


def advantages(rewards: Array, values: Array, game_over: Array, trace_decay: float) -> Array:
    """Return how much better each step went than the critic expected."""
    carry = DISCOUNT * ((rewards == 0) & ~game_over)  # A point ends the rally and its credit.
    result: Array = rewards + carry * values[1:] - values[:-1]
    for step in reversed(range(len(rewards) - 1)):
        result[step] += trace_decay * carry[step] * result[step + 1]
    return result


def rally_results(rewards: Array) -> Array:
    """Return +1 or -1 for each step, by who won its rally, and 0 for one left unfinished."""
    results = rewards.astype(np.float32)
    for step in reversed(range(len(rewards) - 1)):
        results[step] = np.where(rewards[step], rewards[step], results[step + 1])
    return results


def policy_gradient(
    logits: Array, actions: Array, old_log_chances: Array, advantage: Array, entropy_bonus: float
) -> Array:
    """Return the gradient at the logits of the mean clipped loss, less the entropy bonus."""
    log_chances = log_softmax(logits, axis=1)
    chances = np.exp(log_chances)
    taken = np.eye(len(MOVES))[actions]
    ratio = np.exp((taken * (log_chances - old_log_chances)).sum(axis=1))
    unclipped = np.where(advantage > 0, ratio < 1 + CLIP, ratio > 1 - CLIP)
    gradient: Array = (unclipped * ratio * advantage)[:, None] * (chances - taken)
    entropy = -(chances * log_chances).sum(axis=1, keepdims=True)
    gradient += entropy_bonus * chances * (log_chances + entropy)
    return gradient / len(logits)


class Agent:
    """The policy network, which learns its first layer as a sum of the `basis` columns."""

    def __init__(self, seed: int, basis: csr_array, hidden: int) -> None:
        self.rng = np.random.default_rng(seed)
        self.basis, self.centred = basis, basis.shape[0] > PIXELS
        self.actor = Network.random([basis.shape[1], hidden, len(MOVES)], self.rng)
        self.adams = [Adam(self.actor)]

    def policy(self) -> Network:
        """Return the actor with its bumps summed: two plain matrices that read pixels."""
        w1, w2 = self.actor.weights
        return Network(self.basis @ w1, w2.copy())

    def train(self, play: Play, time_left: float) -> None:
        """Play a rollout and improve; `time_left` runs from 1 to 0."""
        raise NotImplementedError

    def state(self) -> list[Array]:
        return [array for adam in self.adams for array in adam.arrays()]

    def restore(self, state: Sequence[Array]) -> None:
        for array, saved in zip(self.state(), state, strict=True):
            array[...] = saved


class OnPolicy(Agent):
    """The gradient step that REINFORCE and PPO share."""

    def __init__(self, seed: int) -> None:
        super().__init__(seed, smooth_basis(), HIDDEN)

    def log_chances(self, x: csr_array) -> Array:
        return np.asarray(log_softmax(self.actor.forward(x)[0], axis=1))

    def encourage(
        self, x: csr_array, actions: Array, old: Array, by: Array, bonus: float, step_size: float
    ) -> None:
        """Make each action likelier `by` its advantage. `old` are its log chances when drawn."""
        logits, layers = self.actor.forward(x)
        gradient = policy_gradient(logits, actions, old, by, bonus)
        self.adams[0].descend(self.actor.backward(layers, gradient), step_size)


class Reinforce(OnPolicy):
    """The assignment's protocol: +1 on the actions of won rallies, and -1 on those of lost ones."""

    def train(self, play: Play, time_left: float) -> None:
        games = play(self.policy())
        results = rally_results(games.rewards).ravel()
        rows = np.flatnonzero(results)
        x, actions = games.inputs[rows] @ self.basis, games.actions.ravel()[rows]
        # In a single step the chances have not moved yet, so nothing is clipped.
        old, step_size = self.log_chances(x), REINFORCE_STEP_SIZE * time_left
        self.encourage(x, actions, old, results[rows], 0.0, step_size)


class PPO(OnPolicy):
    """Adds a critic as a baseline, and reuses each rollout in several clipped passes."""

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.critic = Network.random([2 * self.basis.shape[1], CRITIC_HIDDEN, 1], self.rng)
        self.adams.append(Adam(self.critic))

    def train(self, play: Play, time_left: float) -> None:
        rollout = play(self.policy())
        inputs = rollout.inputs @ self.basis
        # The critic sees the frame as well. From motion alone it would rate a still court
        # at zero, above a losing policy's mean, and teach the paddle to hide in a corner.
        views = hstack([inputs, rollout.frames @ self.basis], format="csr").tanh()
        values = self.critic.forward(views)[0].reshape(len(rollout.rewards) + 1, -1)
        advantage = advantages(rollout.rewards, values, rollout.game_over, TRACE_DECAY).ravel()
        returns = advantage + values[:-1].ravel()
        advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
        old, actions = self.log_chances(inputs), rollout.actions.ravel()
        step_size, bonus = STEP_SIZE * time_left, ENTROPY_BONUS * time_left
        for _ in range(EPOCHS):
            for rows in self.rng.permutation(len(actions)).reshape(-1, BATCH):
                x = inputs[rows]
                self.encourage(x, actions[rows], old[rows], advantage[rows], bonus, step_size)
                estimates, layers = self.critic.forward(views[rows])
                gradient = (estimates - returns[rows, None]) / BATCH
                self.adams[1].descend(self.critic.backward(layers, gradient), step_size)
