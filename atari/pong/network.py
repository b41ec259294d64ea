"""Layers of weight matrices, their gradients, and Adam."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

Array = NDArray[Any]

INPUT_SCALE = 0.03  # A moving paddle gives inputs of 10 or more.
OUTPUT_SCALE = 0.01  # Start close to a uniform policy and a value of zero.
BETA_1, BETA_2, ADAM_EPSILON = 0.9, 0.999, 1e-6


class Network:
    """Matrices with ReLU between them. With two, output = relu(x @ w1) @ w2."""

    def __init__(self, *weights: Array) -> None:
        self.weights = weights

    @classmethod
    def random(
        cls,
        sizes: Sequence[int],
        rng: np.random.Generator,
        scales: Sequence[float] = (INPUT_SCALE, OUTPUT_SCALE),
    ) -> Network:
        layers = zip(pairwise(sizes), scales, strict=True)
        return cls(*(scale * rng.standard_normal(shape, np.float32) for shape, scale in layers))

    def forward(self, x: csr_array | Array) -> tuple[Array, list[Array]]:
        """Return the outputs, and the input of each layer."""
        layers = [x]
        for weights in self.weights[:-1]:
            layers.append(np.maximum(layers[-1] @ weights, 0))
        return layers[-1] @ self.weights[-1], layers

    def backward(self, layers: list[Array], gradient: Array) -> list[Array]:
        """Return each matrix's gradient, given the gradient at the outputs."""
        gradient, gradients = gradient.astype(layers[-1].dtype), []
        for hidden, weights in zip(layers[:0:-1], self.weights[:0:-1], strict=True):
            gradients.append(hidden.T @ gradient)
            gradient = (gradient @ weights.T) * (hidden > 0)
        return [layers[0].T @ gradient, *reversed(gradients)]


class Adam:
    """Steps a network's weights in place."""

    def __init__(self, network: Network) -> None:
        self.weights = network.weights
        self.means = [np.zeros_like(weights) for weights in self.weights]
        self.squares = [np.zeros_like(weights) for weights in self.weights]
        self.steps = np.zeros((), np.int64)

    def arrays(self) -> list[Array]:
        """Return all that learning changes: the arrays themselves, not copies."""
        return [*self.weights, *self.means, *self.squares, self.steps]

    def descend(self, gradients: list[Array], step_size: float) -> None:
        self.steps += 1
        step_size *= float((1 - BETA_2**self.steps) ** 0.5 / (1 - BETA_1**self.steps))
        for weights, mean, square, gradient in zip(
            self.weights, self.means, self.squares, gradients, strict=True
        ):
            # The tiny constant keeps idle pixels' moments off denormals, which are slow.
            gradient += 1e-15
            mean += (1 - BETA_1) * (gradient - mean)
            square += (1 - BETA_2) * (gradient * gradient - square)
            weights -= step_size * mean / (np.sqrt(square) + ADAM_EPSILON)
