"""Adagrad, lazy Adam and FTRL. Each updates a tensor in place, in some of its rows or in all.

Gradients are of the loss summed over a batch, as in TensorFlow's wide and deep estimator.
"""

from abc import ABC, abstractmethod

from torch import Tensor

from nas_gym.text.model import lazy_zeros

INITIAL_ACCUMULATOR = (
    1.0  # For Adagrad and FTRL. With TensorFlow's 0.1, their first steps overshoot.
)


class Optimiser(ABC):
    _moments: int

    def __init__(self, values: Tensor, rate: float) -> None:
        self._rate, self._steps = rate, 0
        shape = tuple(values.shape)
        self._state = [values, *(lazy_zeros(shape, values.device) for _ in range(self._moments))]

    def step(self, gradient: Tensor, rows: Tensor | None = None) -> None:
        self._steps += 1
        if rows is None:
            self._update(gradient, *self._state)
            return
        parts = [tensor.index_select(0, rows) for tensor in self._state]
        self._update(gradient, *parts)
        for tensor, part in zip(self._state, parts, strict=True):
            tensor.index_copy_(0, rows, part)

    @abstractmethod
    def _update(self, gradient: Tensor, *state: Tensor) -> None: ...


class Adagrad(Optimiser):
    _moments = 1

    def _update(self, gradient: Tensor, *state: Tensor) -> None:
        values, squares = state
        squares.addcmul_(gradient, gradient)
        values.addcmul_(gradient, (squares + INITIAL_ACCUMULATOR).rsqrt_(), value=-self._rate)


class LazyAdam(Optimiser):
    """Adam, whose moving averages stand still in the rows that a batch does not use."""

    _moments = 2

    def _update(self, gradient: Tensor, *state: Tensor) -> None:
        values, mean, square = state
        mean.lerp_(gradient, 0.1)
        square.mul_(0.999).addcmul_(gradient, gradient, value=0.001)
        rate = self._rate * (1 - 0.999**self._steps) ** 0.5 / (1 - 0.9**self._steps)
        values.addcmul_(mean, (square + 1e-16).rsqrt_(), value=-rate)


class FTRL(Optimiser):
    """FTRL-Proximal (McMahan, 2011). L1 holds weakly supported weights at exactly 0."""

    _moments = 2

    def __init__(self, values: Tensor, rate: float, l1: float) -> None:
        super().__init__(values, rate)
        self._l1 = l1

    def _update(self, gradient: Tensor, *state: Tensor) -> None:
        values, linear, squares = state
        before = (squares + INITIAL_ACCUMULATOR).sqrt_()
        after = (squares.addcmul_(gradient, gradient) + INITIAL_ACCUMULATOR).sqrt_()
        linear.add_(gradient).addcmul_(before.sub_(after), values, value=1 / self._rate)
        values.copy_(linear).clamp_(-self._l1, self._l1).sub_(linear).div_(after).mul_(self._rate)
