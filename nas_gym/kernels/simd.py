"""Single-precision arithmetic for policies and models, written so that it vectorises."""

import numpy as np

from nas_gym.kernels.jit import Array, simd_inner

f32 = np.float32
IMPOSSIBLE = f32(-1e4)  # A logit whose probability is exactly 0.


@simd_inner
def exp(x: np.float32) -> np.float32:
    """e**x to seven digits, and 0 below e**-60. The C library's version does not vectorise."""
    clipped = x if x < f32(60) else f32(60)
    clipped = clipped if clipped > f32(-60) else f32(-60)
    power = np.floor(clipped * f32(1.442695041) + f32(0.5))
    r = clipped - power * f32(0.6931471806)
    series = f32(1 / 24) + r * (f32(1 / 120) + r * f32(1 / 720))
    series = f32(1) + r * (f32(1) + r * (f32(1 / 2) + r * (f32(1 / 6) + r * series)))
    two_to_the_power = np.int32((np.int32(power) + 127) << 23).view(f32)
    return series * two_to_the_power if x > f32(-60) else f32(0)


@simd_inner
def tanh(x: np.float32) -> np.float32:
    return f32(2) / (f32(1) + exp(f32(-2) * x)) - f32(1)


@simd_inner
def copy(source: Array, target: Array) -> None:
    for k in range(len(target)):
        target[k] = source[k]


@simd_inner
def clear(target: Array) -> None:
    for k in range(len(target)):
        target[k] = 0


@simd_inner
def add_scaled(scale: np.float32, source: Array, target: Array) -> None:
    for k in range(len(target)):
        target[k] += scale * source[k]


@simd_inner
def dot(a: Array, b: Array) -> np.float32:
    total = f32(0)
    for k in range(len(a)):
        total += a[k] * b[k]
    return total


@simd_inner
def add_product(vector: Array, matrix: Array, target: Array) -> None:
    """target += vector @ matrix, four rows at a time to save loads and stores of the target."""
    for block in range(len(vector) // 4):
        i = 4 * block
        a = vector[i]
        b = vector[i + 1]
        c = vector[i + 2]
        d = vector[i + 3]
        for k in range(len(target)):
            target[k] += (
                a * matrix[i, k]
                + b * matrix[i + 1, k]
                + c * matrix[i + 2, k]
                + d * matrix[i + 3, k]
            )
    for i in range(len(vector) // 4 * 4, len(vector)):
        add_scaled(vector[i], matrix[i], target)


@simd_inner
def softmax(logits: Array, probabilities: Array) -> None:
    top = logits[0]
    for k in range(len(logits)):
        top = logits[k] if logits[k] > top else top
    total = f32(0)
    for k in range(len(logits)):
        probabilities[k] = exp(logits[k] - top)
        total += probabilities[k]
    scale = f32(1) / total
    for k in range(len(logits)):
        probabilities[k] *= scale


@simd_inner
def pick(probabilities: Array, uniform: float) -> int:
    """The category that a uniform draw falls in. Never one of probability 0."""
    left = f32(uniform)
    for k in range(len(probabilities)):
        left -= probabilities[k]
        if left < 0:
            return k
    likeliest = 0  # Rounding left the sum just short of the draw.
    for k in range(len(probabilities)):
        likeliest = k if probabilities[k] > probabilities[likeliest] else likeliest
    return likeliest


@simd_inner
def logit_gradient(
    logits: Array, probabilities: Array, taken: int, weight: float, entropy: float, out: Array
) -> None:
    """The gradient, in the logits, of weight * log p(taken) + entropy * H(p)."""
    mean_logit = dot(probabilities, logits)
    for k in range(len(out)):
        out[k] = -probabilities[k] * (f32(weight) + f32(entropy) * (logits[k] - mean_logit))
    out[taken] += f32(weight)
