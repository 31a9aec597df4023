"""A small CNN for 8×8 digits, with its backward pass written out, and its training loop."""

from collections.abc import Iterator

import numpy as np

import convref
from convref.dtypes import Array

FILTER_SHAPES = (16, 1, 3, 3), (32, 16, 3, 3), (10, 32, 4, 4)
LEARNING_RATE = 0.08
MOMENTUM = 0.9


class Network:
    """Convolve, relu, pool, convolve, relu, and a classifier whose filters cover the image."""

    def __init__(self, be: convref.Backend, seed: int = 0) -> None:
        self.be = be
        self.random = np.random.default_rng(seed)
        self.parameters: list[Array] = []
        for shape in FILTER_SHAPES:
            w = self.random.normal(0, np.sqrt(2 / np.prod(shape[1:])), shape)
            # A zero bias would put blank patches on relu's corner, where rounding picks the slope.
            self.parameters += [w, np.full(shape[0], 0.01)]

    def forward(self, x: Array) -> tuple[Array, Array, Array, Array]:
        """x (N, 1, 8, 8) -> every layer's output, ending with the logits (N, 10)."""
        be, (w1, b1, w2, b2, w3, b3) = self.be, self.parameters
        first = be.relu(be.convolve(x, w1, b1, padding="same"))  # (N, 16, 8, 8)
        pooled = average_pool(first)  # (N, 16, 4, 4)
        second = be.relu(be.convolve(pooled, w2, b2, padding="same"))  # (N, 32, 4, 4)
        return first, pooled, second, be.convolve(second, w3, b3)[:, :, 0, 0]

    def loss_and_gradients(self, x: Array, labels: Array) -> tuple[float, list[Array]]:
        """Return the mean cross-entropy, and its gradient for each parameter."""
        be, (w1, _, w2, _, w3, _) = self.be, self.parameters
        first, pooled, second, logits = self.forward(x)
        probabilities = be.softmax(logits)
        is_answer = labels[:, None] == np.arange(10)
        loss = -np.log(probabilities[is_answer]).mean()

        d_logits = (probabilities - is_answer) / len(x)
        d_second, dw3, db3 = be.convolve_gradient(second, w3, d_logits[:, :, None, None])
        dy = be.relu_gradient(second, np.asarray(d_second))
        d_pooled, dw2, db2 = be.convolve_gradient(pooled, w2, dy, padding="same")
        dy = be.relu_gradient(first, average_pool_gradient(np.asarray(d_pooled)))
        _, dw1, db1 = be.convolve_gradient(x, w1, dy, padding="same", wrt=("w", "bias"))
        return float(loss), [np.asarray(gradient) for gradient in (dw1, db1, dw2, db2, dw3, db3)]

    def train(self, x: Array, labels: Array, steps: int, batch: int = 32) -> Iterator[float]:
        """Descend with momentum, at a rate that falls to zero, and yield each step's loss."""
        velocities = [np.zeros_like(parameter) for parameter in self.parameters]
        for step in range(steps):
            chosen = self.random.choice(len(x), batch, replace=False)
            loss, gradients = self.loss_and_gradients(x[chosen], labels[chosen])
            for parameter, velocity, gradient in zip(self.parameters, velocities, gradients):
                velocity[...] = MOMENTUM * velocity + gradient
                parameter -= LEARNING_RATE * (1 - step / steps) * velocity
            yield loss

    def predict(self, x: Array) -> Array:
        *_, logits = self.forward(x)
        return np.asarray(logits.argmax(axis=1))


def average_pool(x: Array) -> Array:
    """Return the mean of each 2×2 block."""
    rows = x[:, :, 0::2] + x[:, :, 1::2]
    return np.asarray((rows[..., 0::2] + rows[..., 1::2]) / 4)


def average_pool_gradient(dy: Array) -> Array:
    return (dy / 4).repeat(2, axis=3).repeat(2, axis=2)
