"""Print a generated playbook as JSON, for use as a hidden model."""

import argparse
import json
import sys
from pathlib import Path

sys.path.insert(1, str(Path(__file__).resolve().parent.parent))

import cli
import game_families

import nfl_model


def print_playbook(args: argparse.Namespace) -> None:
    for option, count, maximum in (
        ("--plays", args.plays, nfl_model.MAX_PLAYS),
        ("--defenses", args.defenses, nfl_model.MAX_DEFENSES),
    ):
        if count > maximum:
            raise cli.UserError(f"{option} must be at most {maximum}, not {count}")
    plays, probabilities = game_families.generate_playbook(args.seed, args.plays, args.defenses)
    # One line for each defense, so that the file can be read and edited.
    blocks = ["    [\n" + ",\n".join(f"      {json.dumps(row)}" for row in rows) for rows in plays]
    print(f'{{\n  "probabilities": {json.dumps(probabilities)},\n  "plays": [')
    print("\n    ],\n".join(blocks) + "\n    ]\n  ]\n}")


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("--seed", metavar="S", type=cli.parse_nonnegative, required=True, help="selects the game")
    add("--plays", metavar="N", type=cli.parse_count, default=3, help="plays (default: 3)")
    add("--defenses", metavar="N", type=cli.parse_count, default=3, help="defenses (default: 3)")
    return parser


if __name__ == "__main__":
    sys.exit(cli.run_command(build_parser(), print_playbook))
