"""AdamW, and SOAP (Vyas and others, 2024), which is AdamW in the eigenbasis of a layer's gradients."""

import numpy as np

from eout.core.arrays import Array

MOMENTUM = 0.8
SQUARES_MEMORY = 0.95
COVARIANCE_MEMORY = 0.95
EPSILON = 1e-7
FIRST_STEPS = 10  # Each of these adds to the covariances,
COVARIANCE_INTERVAL = 4  # and then one step in so many.
MOST_BASIS_INTERVAL = 50
MOST_ROTATED = 256  # The eigenvectors of a longer side would cost more than they save.


class Adam:
    """Turns each gradient of one array into a direction whose entries are at most about 1."""

    def __init__(self, weights: Array) -> None:
        self.momentum, self.squares = np.zeros_like(weights), np.zeros_like(weights)
        self.n_steps = 0

    def direction(self, gradient: Array) -> Array:
        self.n_steps += 1
        self.momentum *= MOMENTUM
        self.momentum += gradient
        self.squares *= SQUARES_MEMORY
        self.squares += gradient * gradient
        # The sums of a dead unit would decay into subnormal numbers, on which processors are slow.
        if self.n_steps % MOST_BASIS_INTERVAL == 0:
            self.momentum[np.abs(self.momentum) < EPSILON**2] = 0
            self.squares[self.squares < EPSILON**4] = 0
        direction = np.sqrt(self.squares)
        direction += EPSILON
        np.divide(self.momentum, direction, out=direction)
        direction *= _total(SQUARES_MEMORY, self.n_steps) ** 0.5 / _total(MOMENTUM, self.n_steps)
        return direction.clip(-1, 1, out=direction)


class Soap:
    """The same for a stack of matrices. It needs several times fewer steps than Adam."""

    def __init__(self, weights: Array) -> None:
        self.adam = Adam(weights)
        self.left, self.right = (_Side(len(weights), n, weights.dtype) for n in weights.shape[1:])
        self.next_basis = 1

    def direction(self, gradient: Array) -> Array:
        step = self.adam.n_steps + 1
        if step < FIRST_STEPS or step % COVARIANCE_INTERVAL == 0:
            self.left.observe(gradient)
            self.right.observe(gradient.mT)
        if step == self.next_basis:
            self.next_basis += min(MOST_BASIS_INTERVAL, max(2, step // 2))
            momentum = self._from_basis(self.adam.momentum)
            self.left.renew_basis()
            self.right.renew_basis()
            # The squares stay where they are: eigenvectors come in order of size.
            self.adam.momentum = self._to_basis(momentum)
        return self._from_basis(self.adam.direction(self._to_basis(gradient)))

    def _to_basis(self, values: Array) -> Array:
        values = self.left.basis.mT @ values if self.left.is_rotated else values
        return values @ self.right.basis if self.right.is_rotated else values

    def _from_basis(self, values: Array) -> Array:
        values = self.left.basis @ values if self.left.is_rotated else values
        return values @ self.right.basis.mT if self.right.is_rotated else values


class _Side:
    """The covariance of the gradients' rows or columns, and its eigenvectors."""

    def __init__(self, n_members: int, length: int, dtype: np.dtype) -> None:
        self.is_rotated = 1 < length <= MOST_ROTATED
        self.basis = np.tile(np.eye(length if self.is_rotated else 0, dtype=dtype), (n_members, 1, 1))
        self.covariance = np.zeros_like(self.basis)

    def observe(self, gradient: Array) -> None:
        if self.is_rotated:
            self.covariance *= COVARIANCE_MEMORY
            self.covariance += gradient @ gradient.mT

    def renew_basis(self) -> None:
        if self.is_rotated:
            self.basis = np.linalg.eigh(self.covariance).eigenvectors


def _total(memory: float, n_steps: int) -> float:
    """Return the sum of the weights in a decaying sum of so many steps."""
    return (1 - memory**n_steps) / (1 - memory)
