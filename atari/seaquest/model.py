"""The Q-network, its n-step update, and the assignment's checkpoint."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from util import Array, UserError, write_atomically


@contextlib.contextmanager
def without_notices() -> Iterator[None]:
    """Hide what TensorFlow's C++ prints as it loads, which no setting turns off."""
    stderr = os.dup(2)
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)


os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")  # Read when TensorFlow is imported.
with without_notices():
    import tensorflow as tf

# The emulator keeps one core busy.
tf.config.threading.set_intra_op_parallelism_threads(max(1, (os.cpu_count() or 1) - 1))
tf.config.threading.set_inter_op_parallelism_threads(1)

STATE_SHAPE = (84, 84, 4)
ACTIONS = 18
CHECKPOINT = "homework_3"
CHECKPOINT_FILES = [CHECKPOINT + end for end in (".meta", ".index", ".data-00000-of-00001")]
SPARE = ".spare"

# Where things are in an 84 by 84 frame.
SEA_TOP, SEA_ROWS, SEA_LEFT, SEA_COLUMNS = 18, 44, 4, 80
OXYGEN_ROW, DIVERS_ROW = 68, 73
WATER, PANEL, SPRITE_CONTRAST = 32, 142, 64  # grey levels
HULL_LENGTH = 8  # The player's submarine is the only bright shape this long.

VIEW_ROWS, VIEW_COLUMNS = 48, 96  # The window that is centred on the submarine.
PATCH, PATCH_FILTERS = 4, 16
BLOCK, BLOCK_FILTERS = 2, 32
CELLS = VIEW_ROWS * VIEW_COLUMNS // (PATCH * BLOCK) ** 2
HIDDEN = 192

# Each Q-value is the mean of a histogram. Its bins are evenly spaced in the square root, so
# they are fine near zero, where a death shows, and still reach the worth of a rescue.
BIN_ROOTS = np.linspace(-0.5, 8, 32, dtype=np.float32)
BIN_VALUES = BIN_ROOTS * np.abs(BIN_ROOTS)
TARGET_BLUR = 0.6 * (BIN_ROOTS[1] - BIN_ROOTS[0])

# The emulator's actions, by what the joystick does in each.
JOYSTICK = ["", "F", "U", "R", "L", "D", "UR", "UL", "DR", "DL"]
JOYSTICK += [move + "F" for move in JOYSTICK[2:]]
MIRRORED = [JOYSTICK.index(move.translate(str.maketrans("LR", "RL"))) for move in JOYSTICK]
# Advantages are sums of shared parts, so that a lesson about UP also reaches UP with FIRE.
ACTION_PARTS = np.array(
    [[part in action for action in JOYSTICK] for part in "FURLD"] + list(np.eye(ACTIONS) / 3),
    np.float32,
)
# Dueling: one value for the state, and advantages that average to zero.
HEAD_PARTS = np.vstack(
    [np.ones(ACTIONS, np.float32), ACTION_PARTS - ACTION_PARTS.mean(axis=1, keepdims=True)]
)

# ---------------------------------------------------------------------- The network


def sea_pixels(states: tf.Tensor) -> tf.Tensor:
    """Return the sea with each pixel's four frames in one int32, which moves much faster."""
    return tf.bitcast(states, tf.int32)[:, SEA_TOP : SEA_TOP + SEA_ROWS, SEA_LEFT:]


def find_submarine(sea: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Return the row and column of the largest bright shape in the newest frame."""
    # The newest frame is the top byte, so the sign says whether its grey is 128 or more.
    bright = tf.reshape(tf.cast(sea < 0, tf.float32), [-1, SEA_COLUMNS])
    places = np.arange(SEA_COLUMNS)
    # A product with a band is a sliding sum, and much faster than pooling one channel.
    band = np.maximum(0, HULL_LENGTH - np.abs(places[:, None] - places)).astype(np.float32)
    hulls = tf.reshape(tf.matmul(bright, band), [-1, SEA_ROWS, SEA_COLUMNS])
    row = tf.argmax(tf.reduce_max(hulls, axis=2), axis=1, output_type=tf.int32)
    # The grader's TensorFlow 1.12 has no `batch_dims`, so the rows are numbered right through.
    rows = row + SEA_ROWS * tf.range(tf.shape(sea)[0])
    line = tf.gather(tf.reshape(hulls, [-1, SEA_COLUMNS]), rows)
    column = tf.argmax(line, axis=1, output_type=tf.int32)
    return row, column


def strip_offsets() -> Array:
    """Return the (row, column) of each strip of the view, from its centre.

    A strip is one row of a patch. They are listed by block, then by patch, so that each
    convolution is a plain product of matrices, which a processor does much faster.
    """
    rows, columns = VIEW_ROWS, VIEW_COLUMNS // PATCH
    grid = np.mgrid[-rows // 2 : rows // 2, -columns // 2 : columns // 2].astype(np.int32)
    blocks = grid.reshape(2, -1, BLOCK, PATCH, columns // BLOCK, BLOCK)
    return blocks.transpose(0, 1, 4, 2, 5, 3).reshape(2, -1)


def centred_view(sea: tf.Tensor, row: tf.Tensor, column: tf.Tensor) -> tf.Tensor:
    """Return the patches around each (row, column), with open water beyond the screen."""
    # Columns move a whole patch at a time. A border of water stands for all that is outside.
    padded = tf.pad(sea, [[0, 0], [1, 1], [PATCH, PATCH]], constant_values=WATER * 0x01010101)
    height, width = SEA_ROWS + 2, SEA_COLUMNS // PATCH + 2
    down, across = strip_offsets()
    rows = tf.clip_by_value(row[:, None] + 1 + down, 0, height - 1)
    rows += height * tf.range(tf.shape(sea)[0])[:, None]
    columns = tf.clip_by_value(column[:, None] // PATCH + 1 + across, 0, width - 1)
    strips = tf.gather(tf.reshape(padded, [-1, PATCH]), width * rows + columns)
    return tf.reshape(tf.bitcast(strips, tf.uint8), [-1, PATCH * PATCH * STATE_SHAPE[2]])


def look(states: tf.Tensor, plain: bool, mirror: bool = False) -> tuple[tf.Tensor, tf.Tensor]:
    """Return the view from the submarine, and its instruments, for uint8 states.

    With `mirror`, the second half of the states have their sea flipped left to right.
    """
    sea = sea_pixels(states)
    if mirror:
        half = tf.shape(sea)[0] // 2
        sea = tf.concat([sea[:half], tf.reverse(sea[half:], [2])], 0)
    row, column = find_submarine(sea)
    gauges = tf.concat([states[:, OXYGEN_ROW, 26:58], states[:, DIVERS_ROW, 30:56]], 1)
    gauges = (tf.cast(gauges, tf.float32) - PANEL) / 128
    instruments = [
        # The gauges blink when they matter most, so a single frame can mislead.
        gauges[:, :, -1] / 2 if plain else tf.reshape(gauges, [-1, np.prod(gauges.shape[1:])]),
        tf.one_hot(row // PATCH, SEA_ROWS // PATCH),
        tf.one_hot(column // PATCH, SEA_COLUMNS // PATCH),
    ]
    return tf.cast(centred_view(sea, row, column), tf.float32), tf.concat(instruments, 1)


def initial_weights(rng: np.random.Generator, plain: bool = False) -> list[Array]:
    """Return each layer's kernel and bias, in the order that `outputs` uses them."""
    instruments = look(tf.zeros((1, *STATE_SHAPE), tf.uint8), plain)[1].shape[1]
    shapes = [
        (PATCH, PATCH, STATE_SHAPE[2], PATCH_FILTERS),
        (BLOCK, BLOCK, PATCH_FILTERS, BLOCK_FILTERS),
        (CELLS * BLOCK_FILTERS + instruments, HIDDEN),
        (HIDDEN, HIDDEN),
        (HIDDEN, len(HEAD_PARTS) * (1 if plain else len(BIN_ROOTS))),
    ]
    weights = []
    for shape in shapes:
        gain = 0.1 if shape is shapes[-1] else 2**0.5
        kernel = rng.standard_normal(shape) * gain / np.prod(shape[:-1]) ** 0.5
        weights += [kernel.astype(np.float32), np.zeros(shape[-1], np.float32)]
    if not plain:  # Flat histograms would start every Q-value at 20.
        weights[-1][:: len(HEAD_PARTS)] = -2 * np.abs(BIN_ROOTS)
    return weights


def is_plain(weights: Sequence[tf.Variable]) -> bool:
    """Tell the plain network, checkpoint format 1, by its head: a number for each action."""
    return bool(weights[-1].shape[0] == len(HEAD_PARTS))


def outputs(weights: Sequence[tf.Variable], states: tf.Tensor, mirror: bool = False) -> tf.Tensor:
    """Return [state, action, bin] logits, or the plain network's [state, action, 1] Q-values."""
    patch, block, first, second, head = zip(weights[::2], weights[1::2], strict=True)
    x, instruments = look(states, is_plain(weights), mirror)
    # This is (x - WATER) / SPRITE_CONTRAST, moved into the kernel to save two passes over x.
    scaled = patch[0] / SPRITE_CONTRAST
    patch = scaled, patch[1] - WATER * tf.reduce_sum(scaled, axis=[0, 1, 2])
    for kernel, bias in patch, block:
        inputs = np.prod(kernel.shape[:-1])
        x = tf.matmul(tf.reshape(x, [-1, inputs]), tf.reshape(kernel, [inputs, -1]))
        x = tf.nn.relu(tf.nn.bias_add(x, bias))
    x = tf.concat([tf.reshape(x, [-1, CELLS * BLOCK_FILTERS]), instruments], 1)
    for kernel, bias in first, second:
        x = tf.matmul(x, kernel)
        if not is_plain(weights):
            x *= tf.math.rsqrt(tf.reduce_mean(x * x, axis=1, keepdims=True) + 1e-6)
        x = tf.nn.relu(tf.nn.bias_add(x, bias))
    x = tf.nn.bias_add(tf.matmul(x, head[0]), head[1])
    bins = x.shape[1] // len(HEAD_PARTS)
    x = tf.matmul(tf.reshape(x, [-1, len(HEAD_PARTS)]), HEAD_PARTS)
    return tf.transpose(tf.reshape(x, [-1, bins, ACTIONS]), [0, 2, 1])


def q_values(weights: Sequence[tf.Variable], states: tf.Tensor) -> tf.Tensor:
    """Return the 18 Q-values of each uint8 state."""
    x = outputs(weights, states)
    return tf.reduce_sum(x if is_plain(weights) else tf.nn.softmax(x) * BIN_VALUES, axis=2)


def histogram_loss(targets: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    """Return the mean cross-entropy against a narrow bell curve around each target (HL-Gauss)."""
    distances = (BIN_ROOTS - tf.sqrt(tf.maximum(targets, 0.0))) / TARGET_BLUR
    bells = tf.nn.softmax(-(distances**2) / 2)
    return tf.reduce_mean(tf.nn.softmax_cross_entropy_with_logits(bells, logits))


# ------------------------------------------------------------------------- Learning


class Learner:
    """An online network that learns, and a lagging copy that gives its targets."""

    def __init__(self, start: Sequence[Array]) -> None:
        self.loss = tf.compat.v1.losses.huber_loss if is_plain(start) else histogram_loss
        self.online = [tf.Variable(weights) for weights in start]
        self.target = [tf.Variable(weights) for weights in start]
        self.step_size = tf.Variable(0.0)
        self.adam = tf.compat.v1.train.AdamOptimizer(self.step_size, epsilon=1e-5)
        # A step of size 0 makes Adam's moments, so that there is always a state to save.
        self.adam.apply_gradients([(tf.zeros_like(weights), weights) for weights in self.online])
        self.greedy = tf.function(self._greedy)
        self.update = tf.function(self._update)

    def _greedy(self, states: tf.Tensor) -> tf.Tensor:
        return tf.argmax(q_values(self.online, states), axis=1)

    def _update(
        self,
        states: tf.Tensor,
        actions: tf.Tensor,
        returns: tf.Tensor,
        discounts: tf.Tensor,
        later_states: tf.Tensor,
    ) -> None:
        """Step toward the n-step return plus the discounted best Q of the later state.

        The game is nearly the same in a mirror, so half of the batch learns from its mirror image.
        """
        half = tf.shape(actions)[0] // 2
        actions = tf.concat([actions[:half], tf.gather(MIRRORED, actions[half:])], 0)
        targets = returns + discounts * tf.reduce_max(q_values(self.target, later_states), axis=1)
        with tf.GradientTape() as tape:
            taken = tf.gather(outputs(self.online, states, mirror=True), actions, batch_dims=1)
            loss = self.loss(targets[:, None], taken)
        self.adam.apply_gradients(zip(tape.gradient(loss, self.online), self.online, strict=True))

    def refresh_target(self) -> None:
        for target, online in zip(self.target, self.online, strict=True):
            target.assign(online)

    def weights(self) -> list[Array]:
        return [variable.numpy() for variable in self.online]

    def _variables(self) -> list[tf.Variable]:
        moments = [self.adam.get_slot(weights, name) for weights in self.online for name in "mv"]
        powers = [variable for variable in self.adam.variables() if not variable.shape.rank]
        return [*self.online, *self.target, *moments, *powers]

    def state(self) -> list[Array]:
        return [variable.numpy() for variable in self._variables()]

    def restore(self, state: Sequence[Array]) -> None:
        for variable, values in zip(self._variables(), state, strict=True):
            variable.assign(values)


# ------------------------------------------------------------------- The checkpoint

# TensorFlow reads a path as a glob, so it gets bare names from inside the folder.


def export(weights: Sequence[Array]) -> dict[str, bytes]:
    """Return the checkpoint's files, in a form that the grader's TensorFlow 1.12 can read."""
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        frames = v1.placeholder(tf.float32, (None, *STATE_SHAPE), name="input_placeholder")
        zeros = v1.zeros_initializer()
        variables = [
            v1.get_variable(f"weights_{i}", values.shape, initializer=zeros, use_resource=False)
            for i, values in enumerate(weights)
        ]
        tf.identity(q_values(variables, tf.saturate_cast(frames, tf.uint8)), name="output")
        for variable, values in zip(variables, weights, strict=True):
            session.run(variable.initializer, {variable.initializer.inputs[1]: values})
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            try:
                saver = v1.train.Saver()
                saver.save(session, f"./{CHECKPOINT}", write_state=False, strip_default_attrs=True)
            except tf.errors.OpError as error:
                raise UserError(f"cannot write in {folder}: is the disk full?") from error
            return {name: Path(name).read_bytes() for name in CHECKPOINT_FILES}


def save(weights: Sequence[Array], folder: Path) -> None:
    """Replace the checkpoint in `folder`, so that a kill at any moment leaves a whole one.

    No one rename can replace three files, so a spare copy stands by while they change.
    """
    files, spare, draft = export(weights), folder / SPARE, folder / f"{SPARE}-draft"
    shutil.rmtree(draft, ignore_errors=True)
    if not spare.exists():  # One that a kill left is whole, and the files beside it may not be.
        draft.mkdir()
        for name, content in files.items():
            write_atomically(draft / name, content)
        draft.rename(spare)
    for name, content in files.items():
        write_atomically(folder / name, content)
    spare.rename(draft)
    shutil.rmtree(draft)


@contextlib.contextmanager
def reading_checkpoint(folder: Path) -> Iterator[str]:
    """Yield the name to give TensorFlow. An error in using it means damage."""
    if (folder / SPARE).is_dir():
        folder /= SPARE
    for name in CHECKPOINT_FILES:
        if not (folder / name).is_file():
            raise UserError(f"no model: {folder / name} is missing")
    try:
        with contextlib.chdir(folder):
            yield f"./{CHECKPOINT}"
    except Exception as error:  # Damage surfaces as any of a dozen unrelated types.
        raise UserError(f"the checkpoint in {folder} is damaged") from error


def load_weights(folder: Path) -> list[Array]:
    with reading_checkpoint(folder) as name:
        count = len(tf.train.list_variables(name))
        return [tf.train.load_variable(name, f"weights_{i}") for i in range(count)]


def load(folder: Path) -> Callable[[Array], Array]:
    """Return the checkpoint's function from states to Q-values, read as the grader reads it."""
    session = tf.compat.v1.Session(graph=tf.Graph())

    def predict(states: Array) -> Array:
        return np.asarray(session.run("output:0", {"input_placeholder:0": states}))

    with reading_checkpoint(folder) as name, session.graph.as_default():
        tf.compat.v1.train.import_meta_graph(name + ".meta").restore(session, name)
        predict(np.zeros((1, *STATE_SHAPE)))
    return predict
