"""Make a directory to hand out: the driver, the model and a stub qfl.py, with no solution."""

import argparse
import sys
from pathlib import Path

sys.path.insert(1, str(Path(__file__).resolve().parent.parent))

import cli

STUB = '''"""Q-learning for NFL strategy. Try it with: pypy3 test_qfl.py 0 9 250000 --report

A position is (yards to score, downs left, yards to a first down, ticks left).
Use only these methods of the model:

    initial_position()           the first position of a game
    offensive_playbook_size()    the number of plays, which are numbered from 0
    defensive_playbook_size()    the number of defenses
    result(pos, offensive_play)  (next position, (yards gained, ticks used, turnover))
    game_over(pos)               whether a position is terminal
    win(pos)                     whether the offense won at a terminal position
    simulate(policy, n)          the fraction of n games that a policy wins
"""


def q_learn(model, limit):
    """Train for at most `limit` seconds, and return a policy.

    The policy maps a non-terminal position to a play, in under 10 microseconds.
    """

    def policy(position):
        return 0  # Replace this with the play that has the highest learned Q-value.

    return policy
'''


def write_kit(args: argparse.Namespace) -> None:
    directory: Path = args.directory
    if directory.exists() and (not directory.is_dir() or any(directory.iterdir())):
        raise cli.UserError(f"DIR {directory} exists and is not an empty directory")
    directory.mkdir(parents=True, exist_ok=True)
    contents = {name: (cli.PROJECT_DIRECTORY / name).read_bytes() for name in cli.KIT_FILE_NAMES}
    for name, content in (contents | {"qfl.py": STUB.encode()}).items():
        with cli.name_file_in_errors(directory / name):
            (directory / name).write_bytes(content)
        print(cli.escape_text(str(directory / name)))


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("directory", metavar="DIR", type=Path, help="a new or empty directory")
    return parser


if __name__ == "__main__":
    sys.exit(cli.run_command(build_parser(), write_kit))
