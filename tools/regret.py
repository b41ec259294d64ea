"""Attribute a policy's regret to its mistakes. It runs beside the policy, so on Python 3.5."""

import collections
import random

from trial_protocol import FirstDown, GameStep, Mistake, Review

import nfl_model

TYPE_CHECKING = False
if TYPE_CHECKING:
    from nfl_model import ExactSolver, NFLStrategy, Policy, Position

    Values = dict[Position, float]  # The optimal win probability of each non-terminal position.

LISTED_MISTAKE_COUNT = 10
TIE_TOLERANCE = 1e-12  # A smaller gap is rounding error.
MIN_VALUE_FRACTION = 0.001  # Omit first downs whose value is below this fraction of the start's.


def compute_q_values(model: "NFLStrategy", values: "Values", position: "Position") -> "list[float]":
    """Return each play's win probability, if optimal play follows."""
    q_values = [0.0] * model.offensive_playbook_size()
    for play in range(len(q_values)):
        for outcome, probability in model.odds(position).iterate_outcomes(play):
            successor = model.advance(position, outcome)
            value = model.win(successor) if model.game_over(successor) else values[successor]
            q_values[play] += probability * value
    return q_values


def find_optimal_play(
    model: "NFLStrategy", values: "Values", position: "Position", preferred_play: int
) -> int:
    q_values = compute_q_values(model, values, position)
    is_tie = max(q_values) - q_values[preferred_play] <= TIE_TOLERANCE
    return preferred_play if is_tie else q_values.index(max(q_values))


def compute_visit_probabilities(graph: "ExactSolver") -> "list[float]":
    """Return the probability that a game reaches each node of a policy's graph."""
    visits = [0.0] * len(graph.positions)
    visits[graph.start] = 1.0
    for node in reversed(graph.order):
        for index, probability in zip(*graph.tables[node].plays[0]):
            visits[graph.successors[node][index]] += visits[node] * probability
    return visits


def play_game(model: "NFLStrategy", values: "Values", policy: "Policy") -> "list[GameStep]":
    steps = []
    position = model.initial_position()
    while not model.game_over(position):
        play = policy(position)
        state = random.getstate()  # `result` draws the defense first, but does not return it.
        defense = model.odds(position).draw_defense(play, random)
        random.setstate(state)
        next_position, outcome = model.result(position, play)
        q_values = compute_q_values(model, values, position)
        steps.append(GameStep(position, play, q_values, defense, outcome, next_position))
        position = next_position
    return steps


def list_first_downs(model: "NFLStrategy", values: "Values", policy: "Policy") -> "list[FirstDown]":
    first_downs, min_value = [], MIN_VALUE_FRACTION * values[model.initial_position()]
    for position, value in values.items():
        yards, downs, distance, ticks = position
        is_first_down = (downs, distance) == (model.DOWNS, min(nfl_model.FIRST_DOWN_YARDS, yards))
        if is_first_down and value > min_value:
            play = policy(position)
            best_play = find_optimal_play(model, values, position, play)
            first_downs.append(FirstDown(yards, ticks, play, best_play))
    return first_downs


def review_policy(graph: "ExactSolver", values: "Values") -> Review:
    """Review the policy whose `graph` is given. The mistakes' costs sum to its regret."""
    model, visits = graph.model, compute_visit_probabilities(graph)
    node_values = [0.0, 1.0] + [values[position] for position in graph.positions[2:]]
    ranking = []
    costs = collections.defaultdict(float)  # type: dict[tuple[int, int], float]
    for node in graph.order:
        gap = node_values[node] - graph.compute_q(node, 0, node_values)
        if gap > TIE_TOLERANCE and visits[node]:
            ranking.append((visits[node] * gap, gap, node))
            costs[graph.positions[node][0], graph.positions[node][3]] += visits[node] * gap
    ranking.sort(key=lambda entry: -entry[0])
    mistakes = []
    for cost, gap, node in ranking[:LISTED_MISTAKE_COUNT]:
        position, play = graph.positions[node], graph.policy_plays[node]
        best_play = find_optimal_play(model, values, position, play)
        mistakes.append(Mistake(position, play, best_play, visits[node], gap, cost))
    other_costs = [cost for cost, _, _ in ranking[LISTED_MISTAKE_COUNT:]]
    return Review(
        win_rate=visits[nfl_model.WON],
        mistakes=mistakes,
        other_count=len(other_costs),
        other_cost=sum(other_costs),
        costs=dict(costs),
        game=play_game(model, values, lambda position: graph.policy_plays[graph.nodes[position]]),
        first_downs=[],
    )
