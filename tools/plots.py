"""The pictures of a review and of learning curves."""

import itertools
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import cli
import matplotlib
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, PowerNorm
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, PercentFormatter
from trial_protocol import CurvePoint, Review

# Okabe and Ito's colors, which color-blind readers can tell apart. Gray is kept for regret.
COLORS = "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00"
OTHER_COLOR = "#f0e442"
MARKERS = "osD^v"
MAX_LABEL_LENGTH = 28
MIN_PLOTTED_REGRET = 1e-6  # A log axis has no 0.
DPI = 110


def save_with_legend(figure: Figure, items: Sequence[tuple[Artist, str]], path: Path) -> None:
    with matplotlib.rc_context({"text.parse_math": False}):  # A name with a $ stays text.
        handles = [handle for handle, _ in items]
        legend = figure.legend(handles, [""] * len(items), loc="outside lower center", ncols=4)
        legend.set_frame_on(False)
        for text, (_, label) in zip(legend.get_texts(), items, strict=True):
            text.set_text(cli.escape_text(label))  # A legend would drop a label starting with _.
    with cli.name_file_in_errors(path):
        figure.savefig(path, dpi=DPI)


def draw_cells(
    axes: Axes, cells: Iterable[tuple[int, int, float]], shape: tuple[int, int]
) -> AxesImage:
    """Draw (yards, ticks, value) cells, and leave the rest blank."""
    grid = [[float("nan")] * shape[1] for _ in range(shape[0])]
    for yards, ticks, value in cells:
        grid[yards - 1][ticks - 1] = value
    extent = 0.5, shape[1] + 0.5, 0.5, shape[0] + 0.5
    image = axes.imshow(grid, origin="lower", aspect="auto", interpolation="none", extent=extent)
    axes.set_xlabel("time left")
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 3, 6], integer=True))
    axes.xaxis.set_major_formatter(lambda ticks, _: cli.format_clock(int(ticks)))
    axes.set_xlim(extent[1], extent[0])
    return image


def draw_review(review: Review, best_win_rate: float, names: Sequence[str], path: Path) -> None:
    """Draw the first-down plays beside the optimal ones, and the regret on all downs."""
    coordinates = [(down.yards, down.ticks) for down in review.first_downs] + list(review.costs)
    max_yards, max_ticks = (max((pair[i] for pair in coordinates), default=1) for i in (0, 1))
    chosen = [(down.yards, down.ticks, down.play) for down in review.first_downs]
    optimal = [(down.yards, down.ticks, down.best_play) for down in review.first_downs]
    counts = Counter(play for _, _, play in chosen + optimal)
    common_plays = sorted(play for play, _ in counts.most_common(len(COLORS)))
    palette = [*COLORS[: len(common_plays)], OTHER_COLOR]
    color_indices = {play: index for index, play in enumerate(common_plays)}

    figure = Figure(figsize=(11, 4.8), layout="constrained")
    panels = figure.subplots(1, 3, sharey=True)
    for axes, plays, title in (
        (panels[0], chosen, f"called on first down: wins {review.win_rate:.2%}"),
        (panels[1], optimal, f"best: wins {best_win_rate:.2%}"),
    ):
        cells = [(y, t, color_indices.get(play, len(common_plays))) for y, t, play in plays]
        image = draw_cells(axes, cells, (max_yards, max_ticks))
        image.set(cmap=ListedColormap(palette), clim=(-0.5, len(palette) - 0.5))
        axes.set_title(title)
    panels[0].set_ylabel("yards to score")

    regret = sum(review.costs.values())
    fractions = [(yards, ticks, cost / regret) for (yards, ticks), cost in review.costs.items()]
    image = draw_cells(panels[2], fractions, (max_yards, max_ticks))
    image.set(cmap="Greys", norm=PowerNorm(0.5, vmin=0))
    panels[2].set_title(f"regret on all downs: {regret:.4f}")
    figure.colorbar(image, label="fraction of the regret", format=PercentFormatter(1))

    labels = [names[play][:MAX_LABEL_LENGTH] for play in common_plays]
    labels += ["other plays"] * (len(counts) > len(common_plays))
    legend = [*zip(palette, labels, strict=False), ("white", "unreachable or almost surely lost")]
    items = [(Patch(facecolor=color, edgecolor="gray"), label) for color, label in legend]
    save_with_legend(figure, items, path)


def draw_curves(
    points: Sequence[CurvePoint], fixed_regret: float, unit: str, title: str, path: Path
) -> None:
    """Draw each learner's mean regret and interval on log axes. `points` is grouped by learner."""
    figure = Figure(figsize=(8, 4.8), layout="constrained")
    axes = figure.subplots()
    fixed_regret = max(fixed_regret, MIN_PLOTTED_REGRET)
    bottom = max(min(fixed_regret, *(point.regret for point in points)), MIN_PLOTTED_REGRET) / 2
    items: list[tuple[Artist, str]] = []
    for index, (name, group) in enumerate(itertools.groupby(points, lambda point: point.learner)):
        curve, color = list(group), COLORS[index % len(COLORS)]
        budgets = [point.budget for point in curve]
        means = [max(point.regret, MIN_PLOTTED_REGRET) for point in curve]
        (line,) = axes.plot(budgets, means, color=color, marker=MARKERS[index % len(MARKERS)])
        if curve[0].low is not None:
            lows = [max(point.low or 0, bottom) for point in curve]
            highs = [max(point.high or 0, bottom) for point in curve]
            # Bars, since a band whose lower end is 0 would cover the other curves.
            axes.vlines(budgets, lows, highs, color=color, alpha=0.35, linewidth=5)
        items.append((line, name[-MAX_LABEL_LENGTH:]))
    items.append((axes.axhline(fixed_regret, color="gray", linestyle="--"), "best fixed play"))
    axes.set(xscale="log", yscale="log", xlabel=f"training budget in {unit}", ylabel="exact regret")
    axes.set_ylim(bottom=bottom)
    axes.set_title(cli.escape_text(title), parse_math=False)
    axes.grid(alpha=0.3)
    save_with_legend(figure, items, path)
