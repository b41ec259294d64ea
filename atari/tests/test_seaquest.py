"""Seaquest's replay, network and checkpoint."""

import itertools
import json
import os
import shutil
import subprocess
from pathlib import Path

import ale_py
import main
import model
import numpy as np
import pytest
import tensorflow as tf
import util

N_STEPS, DISCOUNT = 5, 0.9
SEAQUEST = Path(main.__file__).parent


def replay_of(steps, length=100, died_at=None, last_at=None):
    """Return one game's replay in which frame t is filled with t and step t pays t."""
    replay = main.Replay(length, 1, N_STEPS, DISCOUNT)
    replay.start(0)
    for t in range(steps):
        replay.add(t % 18, t, t == died_at, t + 1, t + 1 == last_at)
    return replay


def transition(replay, time):
    state, action, total, discount, later = replay.transitions(np.array([time]), np.array([0]))
    return list(state[0, 0, 0]), action[0], total[0], discount[0], later[0, 0, 0, -1]


def discounted(rewards):
    return pytest.approx(sum(reward * DISCOUNT**k for k, reward in enumerate(rewards)))


def test_an_n_step_transition():
    expected = discounted(range(5, 5 + N_STEPS)), pytest.approx(DISCOUNT**N_STEPS), 5 + N_STEPS
    assert transition(replay_of(30), 5) == ([2, 3, 4, 5], 5, *expected)


def test_a_return_ends_at_the_hit_that_cost_a_life():
    replay = replay_of(40, died_at=8 + main.DEATH_DELAY)  # The hit came in step 8.
    assert transition(replay, 5)[2:4] == (discounted([5, 6, 7, 8]), 0)
    assert transition(replay, 8 - N_STEPS)[3] == transition(replay, 9 + main.DEATH_DELAY)[3] > 0


def test_a_time_limit_is_not_terminal():
    expected = discounted([5, 6]), pytest.approx(DISCOUNT**2), 7
    assert transition(replay_of(30, last_at=7), 5)[2:] == expected


def test_a_state_holds_no_frame_of_the_game_before():
    assert transition(replay_of(30, last_at=7), 9)[0] == [8, 8, 8, 9]


def test_samples_stay_whole_when_the_ring_wraps():
    replay = replay_of(100, length=30)
    states, _, _, _, later = replay.sample(500, np.random.default_rng(0))
    assert set(states[:, 0, 0, -1]) == set(range(74, 101 - N_STEPS))
    assert (np.diff(states[:, 0, 0].astype(int)) == 1).all()
    assert (later == states + N_STEPS).all()


def test_a_games_last_frame_is_never_a_start():
    states = replay_of(30, last_at=7).sample(500, np.random.default_rng(0))[0]
    assert {6, 7, 8} & set(states[:, 0, 0, -1]) == {6, 8}


@pytest.fixture(scope="module")
def dive():
    """The states of a short dive in the graded game, and the submarine's place in memory."""
    actions = [5] * 55 + [4] * 8 + [2] * 6 + [11] * 16
    states, places = [], []
    console = main.Console(seed=0, sticky=0)
    console.begin_episode()
    for action in actions:
        console.step(action)
        states.append(console.state())
        places.append(console.ale.getRAM()[[97, 70]])
    return np.array(states), np.array(places, float)


def test_the_view_follows_the_submarine(dive):
    states, places = dive
    found = np.stack(model.find_submarine(model.sea_pixels(states)), axis=1)
    offsets = found - places * [84 / 210, 84 / 160]
    assert np.ptp(found, axis=0).min() > 10
    assert np.abs(offsets - np.median(offsets, axis=0)).max() < 3


def test_the_joystick_table_matches_the_emulator():
    names = {"U": "UP", "D": "DOWN", "L": "LEFT", "R": "RIGHT", "F": "FIRE"}
    spelt = ["".join(names[part] for part in action) or "NOOP" for action in model.JOYSTICK]
    assert spelt == [action.name for action in main.Console(0, 0).ale.getMinimalActionSet()]


def random_weights(seed, plain=False):
    return model.initial_weights(np.random.default_rng(seed), plain)


def test_the_products_are_convolutions_of_the_centred_window(dive):
    weights, states = random_weights(0, plain=True), dive[0][40::10]
    rows, columns = model.find_submarine(model.sea_pixels(states))
    sea = np.pad((states[:, 18:62, 4:] - 32.0) / 64, [(0, 0), (24, 24), (48, 48), (0, 0)])
    corners = zip(sea, rows.numpy(), columns.numpy() // 4 * 4, strict=True)
    x = np.float32([padded[top : top + 48, left : left + 96] for padded, top, left in corners])
    for kernel in weights[0], weights[2]:  # The biases start at zero.
        x = tf.nn.relu(tf.nn.conv2d(x, kernel, len(kernel), "VALID")).numpy()
    x = np.hstack([x.reshape(len(x), -1), model.look(states, plain=True)[1]])
    x = np.maximum(np.maximum(x @ weights[4], 0) @ weights[6], 0) @ weights[8]
    np.testing.assert_allclose(model.q_values(weights, states), x @ model.HEAD_PARTS, atol=1e-5)


@pytest.mark.parametrize("plain", [False, True])
def test_updates_reach_their_targets_and_half_do_so_in_a_mirror(dive, plain):
    learner, states = model.Learner(random_weights(0, plain)), dive[0][[50, 80]]
    returns, discounts = np.float32([3, 1]), np.float32([0, 0.5])
    expected = returns + discounts * model.q_values(learner.target, states[::-1]).numpy().max(1)
    for step_size in np.linspace(1e-3, 0, 300):
        learner.step_size.assign(step_size)
        learner.update(states, np.int32([3, 7]), returns, discounts, states[::-1])
    states[1, 18:62, 4:] = states[1, 18:62, :3:-1]
    learned = model.q_values(learner.online, states).numpy()[[0, 1], [3, 6]]  # UL became UR.
    assert learned == pytest.approx(expected, abs=0.1)


def test_a_restored_learner_learns_on_as_the_saved_one_would(dive):
    saved, restored = (model.Learner(random_weights(seed)) for seed in (0, 1))
    batch = dive[0][:2], np.int32([3, 7]), np.float32([1, 0]), np.float32([1, 1]), dive[0][-2:]
    for learner in saved, restored:
        learner.step_size.assign(1e-3)
    for _ in range(3):
        saved.update(*batch)
    restored.restore(saved.state())
    for learner in saved, restored:
        learner.update(*batch)
    np.testing.assert_array_equal(restored.weights()[0], saved.weights()[0])


def test_the_target_network_lags_and_is_refreshed(tmp_path, monkeypatch):
    monkeypatch.setattr(main, "WARM_UP_STEPS", 0)
    monkeypatch.setattr(main, "TARGET_PERIOD", 3)
    arguments = f"train --steps 9999 --replay 10000 --batch 4 --out {tmp_path}".split()
    with util.Run(main.command_line().parser.parse_args(arguments)) as run:
        training, onlines, targets = main.Training(run), [], []
        for _ in range(training.warm_up + 5):
            training.step()
            onlines.append(training.learner.online[-1].numpy().tolist())
            targets.append(training.learner.target[-1].numpy().tolist())
    assert targets[-5:] == [onlines[0]] * 3 + [onlines[-3]] * 2
    assert onlines[0] != onlines[-3] != onlines[-1]


@pytest.mark.parametrize(
    ("steps", "epsilon"), [(0, 1), (main.EXPLORING_STEPS / 2, 0.5), (10**7, main.FINAL_EPSILON)]
)
def test_epsilon_falls_from_one_to_its_floor(steps, epsilon):
    actions = main.epsilon_greedy(np.full(10**5, 7), steps, np.random.default_rng(0))
    assert np.mean(actions != 7) == pytest.approx(epsilon * 17 / 18, rel=0.1)
    assert set(actions) == set(range(18))


def test_a_run_from_before_the_choice_of_network_resumes_as_plain(tmp_path):
    def train(arguments):
        main.train(main.command_line().parser.parse_args(f"train {arguments} {tmp_path}".split()))

    train("--network plain --replay 10000 --steps 1 --out")
    weights, saved = model.load_weights(tmp_path), dict(np.load(tmp_path / util.STATE_FILE))
    facts = json.loads(str(saved["facts"]))
    del facts["settings"]["network"]
    util.write_arrays(tmp_path / util.STATE_FILE, **saved | {"facts": json.dumps(facts)})
    train("--steps 1 --resume")
    assert sum(array.size for array in weights) == 504_456
    np.testing.assert_equal(model.load_weights(tmp_path), weights)


def test_the_checkpoint_computes_what_training_does_in_any_folder(tmp_path, dive):
    tmp_path /= "lr=[1e-3] *?"
    tmp_path.mkdir()
    model.save(random_weights(0), tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == set(model.CHECKPOINT_FILES)
    expected = model.q_values(random_weights(0), tf.constant(dive[0]))
    np.testing.assert_allclose(model.load(tmp_path)(dive[0]), expected, atol=1e-5)


def test_a_kill_between_the_checkpoints_files_loses_nothing(tmp_path, dive, monkeypatch):
    model.save(random_weights(0), tmp_path)
    replace = Path.replace

    def die_before_the_data(path, target):
        if target == tmp_path / model.CHECKPOINT_FILES[-1]:
            raise SystemExit
        replace(path, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", die_before_the_data)
        with pytest.raises(SystemExit):
            model.save(random_weights(1), tmp_path)
    expected = model.q_values(random_weights(1), tf.constant(dive[0]))
    np.testing.assert_allclose(model.load(tmp_path)(dive[0]), expected, atol=1e-5)
    model.save(random_weights(2), tmp_path)  # As a resumed run would.
    assert {path.name for path in tmp_path.iterdir()} == set(model.CHECKPOINT_FILES)
    np.testing.assert_array_equal(model.load_weights(tmp_path)[0], random_weights(2)[0])


GRADER = """
import numpy as np, tensorflow as tf
assert tf.__version__ == "1.12.0"
with tf.Graph().as_default() as graph, tf.Session() as session:
    tf.train.import_meta_graph("homework_3.meta").restore(session, "./homework_3")
    frames = graph.get_tensor_by_name("input_placeholder:0")
    output = graph.get_tensor_by_name("output:0")
    assert (frames.dtype, frames.shape.as_list()) == (tf.float32, [None, 84, 84, 4])
    assert output.shape.as_list() == [None, 18]
    np.save("q.npy", session.run(output, {frames: np.load("states.npy")}))
"""


@pytest.mark.skipif("GRADER_PYTHON" not in os.environ, reason="needs TensorFlow 1.12")
@pytest.mark.parametrize("shipped", [True, False])
def test_the_graders_tensorflow_gives_the_same_q_values(tmp_path, dive, shipped):
    if shipped:
        for name in model.CHECKPOINT_FILES:
            shutil.copy(SEAQUEST / name, tmp_path)
    else:
        model.save(random_weights(0), tmp_path)
    np.save(tmp_path / "states.npy", dive[0])
    subprocess.run([os.environ["GRADER_PYTHON"], "-c", GRADER], cwd=tmp_path, check=True)
    expected = model.load(tmp_path)(dive[0])
    np.testing.assert_allclose(np.load(tmp_path / "q.npy"), expected, rtol=1e-4, atol=1e-4)


def test_the_frames_are_nearly_those_of_ale_pys_own_preprocessing():
    games = ale_py.AtariVectorEnv(
        "seaquest", 1, stack_num=1, use_fire_reset=False, reward_clipping=False
    )
    console = main.Console(seed=0, sticky=0)
    console.new_game(games.reset(seed=0)[1]["episode_frame_number"][0])
    gaps = []
    for action in np.random.default_rng(0).integers(model.ACTIONS, size=300):
        frames, rewards, *_ = games.step(np.array([action]))
        assert console.step(int(action)) == rewards[0]
        gaps.append(console.frames[-1].astype(int) - frames[0, 0])
    assert 0 < np.mean(np.abs(gaps) > 1) < 0.01  # Pooling in colour brightens a few pixels.


def test_each_diver_is_rewarded_once_though_a_full_load_blinks():
    game, predict = main.Practice(seed=0), model.load(SEAQUEST)
    game.begin_episode()
    aboard, bonuses = [0], 0
    while len(aboard) < 2000 or aboard[-1] != aboard[-3]:  # The screen can be a step behind.
        step = game.advance(int(predict(game.state()[None]).argmax()))
        aboard.append(int(game.ale.getRAM()[62]))
        bonuses += step.reward >= main.DIVER_REWARD
    assert 6 in aboard
    assert bonuses == np.sum(np.diff(aboard) == 1)


@pytest.mark.parametrize(("late_points", "retried"), [(0, True), (main.LATE_POINTS, False)])
def test_only_a_late_game_is_retried_and_a_retry_is_not_scored(monkeypatch, late_points, retried):
    monkeypatch.setattr(main, "LATE_POINTS", late_points)
    monkeypatch.setattr(main, "RETRY_CHANCE", 1)
    game, rng, tries = main.Practice(seed=0), np.random.default_rng(0), []
    for _ in range(2):
        tries.append([game.advance(main.NOOP)])
        while not tries[-1][-1].last:
            tries[-1].append(game.advance(int(rng.integers(model.ACTIONS))))
    assert sum(step.died for step in tries[0]) == 4
    assert (sum(step.died for step in tries[1]) < 4) == retried
    assert [steps[-1].ends_first_try for steps in tries] == [True, not retried]


def test_a_graded_episode_is_one_life_and_counts_rewards():
    def sweep(state):
        steps.append(state)
        return 13 if len(steps) % 100 < 60 else 1  # Dive and fire.

    steps = []
    scores = list(itertools.islice(main.graded_episodes(sweep, seed=0), 4))
    fresh = [i for i, state in enumerate(steps) if (state == state[:, :, :1]).all()]
    assert 0 < sum(scores) < 40  # A shark is 20 points, but counts as 1.
    assert fresh[0] == 0
    assert 4 <= len(fresh) < len(steps) / 4


def test_a_graded_episode_ends_after_its_steps():
    steps = []
    next(main.graded_episodes(lambda state: steps.append(state) or main.NOOP, seed=0))
    assert len(steps) == main.GRADED_STEPS


def test_games_start_differently():
    def first_state(seed):
        states = []
        next(main.whole_game(lambda state: states.append(state) or 0, seed, sticky=0))
        return states[0].tobytes()

    assert len(set(map(first_state, range(10)))) == 10
