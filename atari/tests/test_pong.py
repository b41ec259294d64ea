"""Pong's arithmetic, against known answers and finite differences."""

from itertools import pairwise

import actor_critic
import agent
import court
import numpy as np
import pytest
import util
from network import Adam, Network
from scipy.sparse import csr_array
from scipy.special import log_softmax, softmax
from scipy.stats import entropy


def numeric_gradient(loss, values):
    gradient = np.zeros_like(values)
    for index in np.ndindex(values.shape):
        values[index] += 1e-6
        above = loss()
        values[index] -= 2e-6
        gradient[index] = (above - loss()) / 2e-6
        values[index] += 1e-6
    return gradient


def rollout_of(inputs, sightings, actions, rewards):
    frames = inputs[:, : court.PIXELS]
    return agent.Rollout(inputs, frames, sightings, actions, rewards, np.zeros(actions.shape, bool))


@pytest.mark.parametrize("method", [actor_critic.ActorCritic, agent.PPO, agent.Reinforce])
def test_a_restored_agent_learns_on_as_the_saved_one_would(method):
    rng, saved, restored = np.random.default_rng(0), method(seed=0), method(seed=1)
    inputs = csr_array((rng.random((33 * 16, saved.basis.shape[0])) < 0.002).astype(np.float32))
    actions, rewards = rng.integers(3, size=(32, 16)), rng.integers(-1, 2, (32, 16))
    rollout = rollout_of(inputs, 160 * rng.random((34, 16, 5)), actions, rewards)
    for _ in range(2):
        saved.train(lambda policy: rollout, 1.0)
    restored.restore(saved.state())
    for learner in saved, restored:
        learner.rng = learner.replay_rng = np.random.default_rng(2)
        learner.replay = []
        for _ in range(2):
            learner.train(lambda policy: rollout, 1.0)
    np.testing.assert_array_equal(restored.policy().weights[0], saved.policy().weights[0])


def test_the_input_is_what_moved_on_the_court():
    before, after = np.full((2, 2, 210, 160), 87, np.uint8)
    before[1, 34, 2] = after[1, 36, 4] = 236
    after[0, 10, 20] = 236  # The score is above the court.
    expected = np.zeros((2, 80, 80))
    expected[1, 0, 1], expected[1, 1, 2] = -1, 1
    moved = court.difference(court.preprocess(after), court.preprocess(before))
    np.testing.assert_array_equal(moved.toarray(), expected.reshape(2, -1))


@pytest.mark.parametrize(("paddle", "ball", "shown"), [(20, 25, 45), (60, 55, 35), (70, 2, 0)])
def test_the_centred_copy_shows_the_ball_from_a_still_paddle(paddle, ball, shown):
    before, after = np.zeros((2, 1, 80, 80), np.int8)
    for frame in before, after:
        frame[0, paddle - 3 : paddle + 5, 70:72] = 1
    before[0, 10, 70] = 1  # A ball in the paddle's lane must not pass for it.
    after[0, 10, 70] = after[0, ball, 50] = 1
    moved = court.difference(after.reshape(1, -1), before.reshape(1, -1), centred=True)
    assert np.argwhere(moved.toarray().reshape(2, 80, 80)).tolist() == [
        [0, ball, 50],
        [1, shown, 50],
    ]


def test_what_is_located_on_the_screen_agrees_with_the_consoles_memory():
    ale, rng, pairs = util.emulator("pong", 0, sticky=0), np.random.default_rng(0), []
    for _ in range(3000):
        ale.act(ale.getMinimalActionSet()[rng.choice(agent.MOVES)])
        seen = court.locate(ale.getScreenGrayscale()[None])[0]
        if 24 < seen[0] < 136 and all(12 < row < 148 for row in seen[1:]):
            pairs.append([seen, ale.getRAM()[[49, 54, 51, 50]]])
    seen, remembered = np.moveaxis(np.array(pairs), 1, 0)
    assert len(pairs) > 200
    assert seen.std(axis=0).min() > 10
    assert (seen - remembered).std(axis=0).max() < 2  # They differ by a fixed offset.


@pytest.mark.parametrize("sizes", [(6, 4, 3), (6, 5, 4, 3)])
def test_backward_matches_finite_differences(sizes):
    rng = np.random.default_rng(0)
    network = Network(*(rng.normal(size=shape) for shape in pairwise(sizes)))
    x, slope = csr_array(rng.integers(-1, 2, (5, 6)).astype(float)), rng.normal(size=(5, 3))
    gradients = network.backward(network.forward(x)[1], slope)
    for weights, gradient in zip(network.weights, gradients, strict=True):
        expected = numeric_gradient(lambda: (network.forward(x)[0] * slope).sum(), weights)
        np.testing.assert_allclose(gradient, expected, atol=1e-6)


def test_the_expected_gradient_matches_the_mean_q_value_and_entropy():
    logits, q_values = np.random.default_rng(1).normal(size=(2, 20, 3))

    def loss():
        chances = softmax(logits, axis=1)
        return -((chances * q_values).sum(axis=1) + 0.3 * entropy(chances, axis=1)).mean()

    gradient = actor_critic.expected_gradient(logits, q_values, 0.3)
    np.testing.assert_allclose(gradient, numeric_gradient(loss, logits), atol=1e-7)


def test_the_policy_gradient_matches_the_clipped_loss():
    rng = np.random.default_rng(1)
    logits, advantage = rng.normal(size=(40, len(agent.MOVES))), rng.normal(size=40)
    old = log_softmax(logits + 0.4 * rng.normal(size=logits.shape), axis=1)
    taken = np.arange(40), rng.integers(len(agent.MOVES), size=40)

    def loss():
        log_chances = log_softmax(logits, axis=1)
        ratio = np.exp(log_chances[taken] - old[taken])
        clipped = np.clip(ratio, 1 - agent.CLIP, 1 + agent.CLIP)
        entropy = -(np.exp(log_chances) * log_chances).sum(axis=1)
        return -(np.minimum(ratio * advantage, clipped * advantage) + 0.3 * entropy).mean()

    gradient = agent.policy_gradient(logits, taken[1], old, advantage, 0.3)
    np.testing.assert_allclose(gradient, numeric_gradient(loss, logits), atol=1e-7)


def test_credit_stops_at_each_point():
    rewards = np.array([[0.0], [1.0], [0.0], [-1.0]])
    result = agent.advantages(rewards, np.zeros((5, 1)), np.zeros((4, 1), bool), 0.9)
    fade = agent.DISCOUNT * 0.9
    assert result.ravel() == pytest.approx([fade, 1, -fade, -1])


def test_advantages_are_measured_against_the_critic():
    rewards, values = np.array([[0.0], [1.0], [0.0]]), np.array([[0.2], [0.5], [-0.3], [0.4]])
    result = agent.advantages(rewards, values, np.zeros((3, 1), bool), 0.9)
    first = agent.DISCOUNT * 0.5 - 0.2 + agent.DISCOUNT * 0.9 * 0.5
    assert result.ravel() == pytest.approx([first, 1 - 0.5, agent.DISCOUNT * 0.4 + 0.3])


def test_every_action_of_a_rally_gets_its_result():
    rewards = np.array([[0, 0, 1, 0, -1, 0], [-1, 0, 0, 0, 0, 1]]).T
    assert agent.rally_results(rewards).T.tolist() == [[1, 1, 1, -1, -1, 0], [-1, 1, 1, 1, 1, 1]]


def test_adams_first_step_has_the_step_size():
    network = Network(np.zeros((1, 2)), np.zeros((2, 1)))
    Adam(network).descend([np.array([[3.0, -0.5]]), np.array([[9.0], [0.0]])], 0.1)
    stepped = np.concatenate(network.weights, axis=None)
    assert stepped == pytest.approx([-0.1, 0.1, -0.1, 0], abs=1e-4)


@pytest.mark.parametrize(
    ("method", "rounds"), [(actor_critic.ActorCritic, 20), (agent.PPO, 30), (agent.Reinforce, 400)]
)
def test_learns_which_move_each_pixel_rewards(method, rounds):
    learner, moves = method(seed=0), len(agent.MOVES)
    cues, pixels = np.arange(33 * 16) % moves, np.arange(learner.basis.shape[0])
    inputs = csr_array((cues[:, None] * 2000 == pixels).astype(np.float32))
    sightings = np.zeros((34, 16, 5))
    sightings[1:, :, 1] = 50 * cues.reshape(33, 16)

    def play(policy):
        actions = agent.sample_actions(policy, inputs, learner.rng)[:-16].reshape(32, 16)
        rewards = np.where(actions == cues[:-16].reshape(32, 16), 1.0, -1.0)
        return rollout_of(inputs, sightings, actions, rewards)

    for _ in range(rounds):
        learner.train(play, 1.0)
    assert softmax(learner.policy().forward(inputs[:moves])[0], axis=1).diagonal().min() > 0.7
