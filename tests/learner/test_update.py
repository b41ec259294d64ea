"""Each part of the update, on games with known answers."""

import pytest

import qfl
from nfl_model import TURNOVER, NFLStrategy, make_gain

GOAL_LINE, MIDFIELD = (5, 4, 5, 1), (50, 4, 10, 9)


def make_model(plays, start=GOAL_LINE):
    """Return a model in which each play's outcomes are equally likely."""
    return NFLStrategy([[[outcome] for outcome in play] for play in plays], [1], start=start)


def make_learner(plays, start=GOAL_LINE):
    return qfl.Learner(make_model(plays, start), qfl.Steps(10**9), seed=0)


def get_q_value(weights, position, play=0):
    return qfl.compute_q(qfl.find_greedy_play(weights, position)[1], play)


def record_batches(learner):
    """Replace sampling with a recorder of (play, size)."""
    batches = []

    def record_batch(position, play, size):
        batches.append((play, size))
        return 0.0, 0, (0, 0, 0, 0)

    learner.sample_batch = record_batch
    return batches


def test_each_weight_takes_its_variances_fraction_of_the_error():
    rows, variances = [[0.0] * 3, [0.0] * 3], [[2.0, 2.0, 4.0], [1.0, 1.0, 0.0]]
    qfl.update_weights(rows, variances, play=1, target=qfl.INITIAL_Q - 0.5, noise=3.0)
    assert rows[0] + rows[1] == pytest.approx([0, -0.1, -0.2, 0, -0.05, 0])
    assert variances[0] + variances[1] == pytest.approx([2, 1.6, 2.4, 1, 0.9, 0])


def test_a_single_weight_is_the_weighted_mean_of_its_targets():
    rows, variances = [[0.0, 0.0]], [[1e6, 0.0]]
    for target, step_count in (0.2, 1), (0.8, 2), (0.4, 5):
        qfl.update_weights(rows, variances, 0, target, noise=1 / step_count)
    assert qfl.compute_q(rows, 0) == pytest.approx((0.2 + 1.6 + 2.0) / 8, abs=1e-4)


def test_q_is_a_probability():
    assert [qfl.compute_q([[weight, 0.0]], 0) for weight in (-5, 5)] == [0, 1]


def test_the_target_is_the_reward_or_the_best_q():
    learner = make_learner([[TURNOVER]] * 2)
    first, second, *_ = learner.activate_tiles(MIDFIELD)
    first.row, second.greedy_play = [-0.6, -0.4, 0.1], 1
    assert (learner.compute_target((0, 4, 0, 0)), learner.compute_target((5, 4, 5, 0))) == (1, 0)
    assert learner.compute_target(MIDFIELD) == pytest.approx(qfl.INITIAL_Q - 0.3)


def test_q_bootstraps_to_the_known_probabilities():
    start = 10, 4, 10, 2
    model = make_model([[make_gain(5, 1)] * 3 + [TURNOVER] * 2], start)
    weights = qfl.learn_weights(model, qfl.Steps(50000), seed=0)
    assert get_q_value(weights, (5, 3, 5, 1)) == pytest.approx(0.6, abs=0.03)
    assert get_q_value(weights, start) == pytest.approx(0.36, abs=0.03)


def test_every_step_feeds_an_update_whose_noise_falls_with_its_batch_size(monkeypatch):
    noises, step_variance = [], qfl.INITIAL_Q * (1 - qfl.INITIAL_Q) + qfl.VARIANCE_FLOOR
    monkeypatch.setattr(qfl, "update_weights", lambda *arguments: noises.append(arguments[-1]))
    qfl.learn_weights(make_model([[make_gain(3, 1), TURNOVER]] * 3, MIDFIELD), qfl.Steps(5001))
    assert sum(step_variance / noise for noise in noises) == pytest.approx(5001)


def test_a_target_is_cached_until_the_step_count_has_grown_by_the_factor():
    learner = make_learner([[make_gain(1, 1)]], MIDFIELD)
    computed_counts = []
    learner.compute_target = lambda _: computed_counts.append(learner.budget.step_count) or 0.5
    while learner.budget.step_count < 10000:
        learner.visit_position(MIDFIELD)
    ratio = computed_counts[-1] / computed_counts[-2]
    assert ratio == pytest.approx(qfl.TARGET_REFRESH_FACTOR, abs=0.02)


def test_a_full_target_cache_is_cleared(monkeypatch):
    learner = make_learner([[make_gain(1, 1)]], MIDFIELD)
    monkeypatch.setattr(qfl, "MAX_POSITIONS", 3)
    learner.targets, learner.next_refresh = dict.fromkeys(range(3), 0.5), 10**9
    learner.visit_position(MIDFIELD)
    assert learner.targets.keys() == set(map(learner.encode_position, [MIDFIELD, (49, 3, 9, 8)]))


def test_successors_that_differ_in_one_field_have_different_targets():
    learner = make_learner([[TURNOVER]])
    successors = [
        (9, 3, 5, 7),
        (8, 3, 5, 7),
        (9, 2, 5, 7),
        (9, 3, 4, 7),
        (9, 3, 5, 6),
        (8, 4, 5, 7),
    ]
    remaining = iter(successors)
    learner.model.result = lambda position, play: (next(remaining), TURNOVER)
    learner.compute_target = lambda successor: 2.0 ** -successors.index(successor)
    assert learner.sample_batch(MIDFIELD, 0, size=5) == (63 / 32, 6, successors[-1])


@pytest.mark.parametrize(("gap_factor", "fraction"), [(0, 1), (1, 0.5), (3, 0.1)])
def test_the_two_best_plays_get_a_batch_that_shrinks_with_their_gap(
    monkeypatch, gap_factor, fraction
):
    monkeypatch.setattr(qfl, "EPSILON", 0.0)
    monkeypatch.setattr(qfl, "extract_features", lambda position: [(("bias",), 1.0, 0.02)])
    learner = make_learner([[TURNOVER]] * 3)
    learner.budget.step_count, batches = 10**5, record_batches(learner)
    deviation = (2 * 0.02 * (qfl.INITIAL_Q * (1 - qfl.INITIAL_Q) + qfl.VARIANCE_FLOOR)) ** 0.5
    learner.activate_tiles(GOAL_LINE)[0].row[:3] = (
        -9,
        0,
        -gap_factor * qfl.HALF_BATCH_GAP * deviation,
    )
    learner.visit_position(GOAL_LINE)
    size = pytest.approx(fraction * qfl.BATCH_SCALE * 1e5**qfl.BATCH_EXPONENT)
    assert batches == [(2, size), (1, size)]


@pytest.mark.parametrize("other_outcome", [TURNOVER, make_gain(5, 0)], ids=["worse", "tied"])
def test_episodes_are_epsilon_greedy(other_outcome):
    learner, other_count = make_learner([[make_gain(9, 1)], [other_outcome]]), 0
    for _ in range(3000):
        next_position = learner.visit_position(GOAL_LINE)
        greedy_play = learner.weights["bias",].greedy_play
        other_count += next_position != learner.model.result(GOAL_LINE, greedy_play)[0]
    assert other_count / 3000 == pytest.approx(qfl.EPSILON / 2, rel=0.2)


def test_the_policy_reads_only_plays_that_were_greedy(monkeypatch):
    model = make_model([[TURNOVER]] * 150 + [[make_gain(9, 1)]] + [[TURNOVER]] * 49)
    policy, columns = qfl.train(model, qfl.Steps(3000), seed=0), []
    monkeypatch.setattr(qfl, "sum_column", lambda rows, column: columns.append(column) or 0.0)
    assert policy(GOAL_LINE) == 150
    assert columns == [150]
