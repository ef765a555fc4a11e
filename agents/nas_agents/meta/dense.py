"""A dense layer of LANES units in compiled code, forward and back.

A layer is a block of rows in one array of weights: a row for each input, and then the bias.
"""

from typing import Any

from nas_gym.kernels.jit import Array, inlined
from nas_gym.kernels.lanes import LANES, above, load, spread, store, total


@inlined
def _product(inputs: Array, count: int, weights: Array, first: int) -> Any:
    """`count` is even. Two running sums need not wait for each other."""
    even = odd = spread(0)
    for j in range(0, count, 2):
        even += inputs[j] * load(weights, (first + j) * LANES)
        odd += inputs[j + 1] * load(weights, (first + j + 1) * LANES)
    return even + odd


@inlined
def sums_of(inputs: Array, count: int, weights: Array, first: int) -> Any:
    return load(weights, (first + count) * LANES) + _product(inputs, count, weights, first)


@inlined
def add_to(array: Array, row: int, addend: Any) -> None:
    store(array, row * LANES, load(array, row * LANES) + addend)


@inlined
def layer_gradient(inputs: Array, count: int, delta: Any, gradient: Array, first: int) -> None:
    for j in range(count):
        add_to(gradient, first + j, inputs[j] * delta)
    add_to(gradient, first + count, delta)


@inlined
def pass_back(delta: Any, weights: Array, first: int, out: Array) -> Any:
    """Return the gradient of the LANES inputs whose weights start at that row."""
    for j in range(LANES):
        out[j] = total(delta * load(weights, (first + j) * LANES))
    return load(out, 0)


@inlined
def head_gradient(
    delta: Any, units: Array, first: int, weights: Array, gradient: Array, scratch: Array
) -> Any:
    """Go back from two rectified layers' output to the first one's sums. `first` is the second."""
    delta *= above(load(units, LANES), 0)
    layer_gradient(units[0], LANES, delta, gradient, first)
    return pass_back(delta, weights, first, scratch) * above(load(units, 0), 0)
