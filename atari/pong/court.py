"""What the learners read from the screen."""

import numpy as np
from network import Array
from scipy.sparse import csr_array, hstack, kron

SIDE = 80
PIXELS = SIDE * SIDE
COURT_ROWS = slice(34, 194)
BACKGROUND_MOST, PADDLE_MOST = 120, 200  # Grey levels. The ball is the lightest.
RIVAL_COLUMNS, PADDLE_COLUMNS = [8, 9], [70, 71]  # Of a halved frame.
BUMP_SPACINGS = (2, 5, 12)  # In pixels. See `smooth_basis`.


def preprocess(screens: Array) -> Array:
    """Return each grey 210 by 160 screen's court, halved, as a row of 0s and 1s."""
    court = screens[:, COURT_ROWS][:, ::2, ::2] > BACKGROUND_MOST
    return court.reshape(len(screens), PIXELS).view(np.int8)


def mean_row(lit: Array) -> Array:
    return np.asarray(lit @ np.arange(lit.shape[1]) / np.maximum(1, lit.sum(axis=1)))


def difference(frames: Array, previous: Array, centred: bool = False) -> csr_array:
    """Return the policy's input: what moved, as sparse rows of -1 and 1.

    With `centred`, a second copy follows, slid up or down to put the player's paddle halfway.
    A still paddle is in no difference, but that copy shows how far the ball is from it.
    """
    changed = np.flatnonzero(frames != previous)
    signs = (frames.ravel()[changed] - previous.ravel()[changed]).astype(np.float32)
    games, pixels = np.divmod(changed, PIXELS)
    if centred:
        # The ball is one pixel wide, so only the paddle fills both of its columns.
        paddles = mean_row(frames.reshape(-1, SIDE, SIDE)[:, :, PADDLE_COLUMNS].min(axis=2))
        rows = np.clip(pixels // SIDE - paddles.astype(int)[games] + SIDE // 2, 0, SIDE - 1)
        pixels = np.column_stack([pixels, PIXELS + SIDE * rows + pixels % SIDE]).ravel()
        signs, games = signs.repeat(2), games.repeat(2)
    row_starts = np.searchsorted(games, np.arange(len(frames) + 1))
    return csr_array((signs, pixels, row_starts), shape=(len(frames), PIXELS * (1 + centred)))


def locate(screens: Array) -> Array:
    """Return each screen's ball column, ball row, paddle row and rival row; 0 for one unseen."""
    court = screens[:, COURT_ROWS]
    ball = (court > PADDLE_MOST).reshape(len(court), -1).argmax(axis=1)
    row, column = np.divmod(ball, court.shape[2])
    lanes = court[:, :, 2 * PADDLE_COLUMNS[0]], court[:, :, 2 * RIVAL_COLUMNS[0]]
    paddles = [mean_row((lane > BACKGROUND_MOST) & (lane < PADDLE_MOST)) for lane in lanes]
    return np.column_stack([column, row, *paddles])


def tents(places: Array, centres: Array) -> Array:
    """Return each place's nearness to evenly spaced centres: 1 at one, and 0 at the next."""
    distances = np.abs(np.clip(places, centres[0], centres[-1])[:, None] - centres)
    return np.asarray(np.maximum(0, 1 - distances / (centres[1] - centres[0])))


def smooth_basis() -> csr_array:
    """Return overlapping bumps of several widths on the court, one in each column.

    A first layer learns as a sum of these, so a lesson at one pixel reaches its neighbours.
    """
    grids = []
    for spacing in BUMP_SPACINGS:
        line = csr_array(tents(np.arange(SIDE), np.arange(0, SIDE - 1 + spacing, spacing)))
        # A wide bump is flat, so motion across it needs more gain to show.
        grids.append(kron(line, line) * spacing**0.5)
    return csr_array(hstack(grids), dtype=np.float32)
