"""Describe positions, outcomes and a policy's review in football's terms."""

from collections.abc import Sequence

import cli
from trial_protocol import GameStep, Review

from nfl_model import NFLStrategy

LISTED_PLAY_COUNT = 3
ORDINAL_SUFFIXES = {1: "st", 2: "nd", 3: "rd"}


def describe_position(model: NFLStrategy, position: Sequence[int]) -> str:
    yards, downs, distance, ticks = position
    # A model with only the course's interface has no DOWNS or FIELD_YARDS.
    down = getattr(model, "DOWNS", NFLStrategy.DOWNS) + 1 - downs
    ordinal = f"{down}{ORDINAL_SUFFIXES.get(down, 'th')}"
    return (
        f"{ordinal} and {'goal' if distance >= yards else distance}, "
        f"{yards} {'yard' if yards == 1 else 'yards'} to go, {cli.format_clock(ticks)} left"
    )


def describe_outcome(
    model: NFLStrategy,
    position: Sequence[int],
    outcome: tuple[int, int, bool],
    next_position: tuple[int, int, int, int],
) -> str:
    (yards, downs, distance, _), (gain, _, turnover) = position, outcome
    is_over = model.game_over(next_position)
    if turnover:
        return "turnover"
    if is_over and model.win(next_position):
        return "touchdown"
    if yards - gain >= getattr(model, "FIELD_YARDS", NFLStrategy.FIELD_YARDS):
        return "safety"
    text = f"{'gain' if gain > 0 else 'loss'} of {abs(gain)}" if gain else "no gain"
    if is_over:
        return text + (
            ", turnover on downs" if gain < distance and downs == 1 else ", time runs out"
        )
    return text + ", first down" if gain >= distance else text


def describe_inconsistency(simulation_reason: str) -> str:
    return f"This is a {simulation_reason}. The review uses its first answer at each position."


def format_mistakes(model: NFLStrategy, review: Review) -> str:
    if not review.mistakes:
        return "It makes no mistake."
    rows = [["cost", "in games", "gives away", "mistake"]]
    for mistake in review.mistakes:
        plays = f"called {model.names[mistake.play]}, best is {model.names[mistake.best_play]}"
        numbers = f"{mistake.cost:.6f}", f"{mistake.visit_probability:.2%}", f"{mistake.gap:.4f}"
        rows.append([*numbers, f"{describe_position(model, mistake.position)}: {plays}"])
    if review.other_count:
        rows.append([f"{review.other_cost:.6f}", "", "", f"{review.other_count:,} others"])
    return "The costliest mistakes. All the costs add up to the regret.\n" + cli.format_table(rows)


def format_game(model: NFLStrategy, steps: Sequence[GameStep]) -> str:
    lines = ["One game. Each percentage is a play's win probability, if optimal play follows."]
    for step in steps:
        ranking = sorted(range(len(step.q_values)), key=step.q_values.__getitem__, reverse=True)
        plays = [
            play for i, play in enumerate(ranking) if i < LISTED_PLAY_COUNT or play == step.play
        ]
        defense = f" against {model.defenses[step.defense]}" if model.defenses else ""
        outcome = describe_outcome(model, step.position, step.outcome, step.next_position)
        situation = describe_position(model, step.position)
        lines.append(f"{situation}: {model.names[step.play]}{defense}, {outcome}")
        lines.append("    " + ", ".join(f"{model.names[p]} {step.q_values[p]:.1%}" for p in plays))
    lines.append("Won." if model.win(steps[-1].next_position) else "Lost.")
    return "\n".join(map(cli.escape_text, lines))
