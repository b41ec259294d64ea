"""Draw the learning curves of several training runs in one picture."""

import argparse
import csv
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parent / "seaquest"))

import util


def read_curve(folder: Path) -> list[tuple[float, int, float]]:
    path = folder / "curve.csv"
    try:
        rows = csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines())
        return [(float(row["minutes"]), int(row["steps"]), float(row["score"])) for row in rows]
    except (ValueError, KeyError, TypeError) as error:
        raise util.UserError(f"{path} is not a curve of minutes,steps,score") from error


def plot(args: argparse.Namespace) -> None:
    if args.out.suffix != ".png":
        raise util.UserError("--out takes a .png file")
    curves = {str(folder): read_curve(folder) for folder in args.folders}
    util.write_atomically(args.out, util.draw_curves(curves))


if __name__ == "__main__":
    parser = util.Parser(prog="plot", description=__doc__)
    parser.add_argument("folders", metavar="DIR", nargs="+", type=Path, help="a run's folder")
    parser.add_argument("--out", metavar="FILE.png", type=Path, required=True)
    sys.exit(parser.run(plot))
