"""TF-IDF with logistic regression: what a search must beat to be worth its time.

It reads the wide tower's features. The solver is dual-free SDCA (Shalev-Shwartz, 2016), which
needs a number per weight and one per label, where L-BFGS needs some twenty copies of the weights.
"""

import math

import numpy as np
from scipy import sparse, special

from nas_gym.kernels.jit import Array, simd_kernel
from nas_gym.text.auc import roc_auc
from nas_gym.text.features import Bag, Features, bag_of
from nas_gym.text.splitting import TEST, TRAIN, VALIDATION

STRENGTHS = (1.0, 10.0)  # The C of scikit-learn: the weight of the loss against the L2 penalty.
_PASSES = 300
_TOLERANCE = 1e-3


def tf_idf(features: Features, multi_label: bool) -> tuple[float, Array]:
    """The validation ROC-AUC and the test probabilities, at the strength that validation picks."""
    bag = bag_of(features, "words")
    targets = features["targets"]
    parts = features["parts"]
    matrix = sparse.csr_array(bag[::-1], (len(parts), len(features["rarity"])))

    def scored(strength: float) -> tuple[float, Array]:
        shape = (matrix.shape[1], targets.shape[1])
        weights = fit(bag, targets, np.flatnonzero(parts == TRAIN), shape, strength, multi_label)
        logits = (matrix[parts != TRAIN] @ weights[:-1] + weights[-1]).astype(float)
        found = special.expit(logits) if multi_label else special.softmax(logits, 1)
        held_out = parts[parts != TRAIN]
        score = roc_auc(targets[parts == VALIDATION], found[held_out == VALIDATION])
        return score, found[held_out == TEST]

    return max(map(scored, STRENGTHS), key=lambda found: found[0])


def fit(
    bag: Bag, targets: Array, rows: Array, shape: tuple[int, int], strength: float, sigmoid: bool
) -> Array:
    """Return a row of weights per word, and a last one, penalised alike, for the intercept."""
    words, classes = shape
    weights = np.zeros((words + 1, classes), np.float32)
    duals = np.zeros(targets.shape, np.float32)
    rng = np.random.default_rng(0)
    work = np.zeros(classes, np.float32)
    for _ in range(_PASSES):
        order = rng.permutation(rows)
        left = _one_pass(bag, targets, order, strength, sigmoid, weights, duals, work)
        if left < _TOLERANCE * np.linalg.norm(duals):
            break
    return weights


@simd_kernel
def _one_pass(
    bag: Bag,
    targets: Array,
    order: Array,
    strength: float,
    sigmoid: bool,
    weights: Array,
    duals: Array,
    work: Array,
) -> float:
    """The weights are `strength` times the rows' features, summed by their duals. At the optimum
    each dual is its row's error. Returns how far from that they were."""
    classes = len(work)
    left = 0.0
    # With the intercept, a row's squared length is 2. The loss curves by 1/4 or 1/2 at most.
    rate = 1 / (1 + strength * (0.5 if sigmoid else 1.0))
    for row in order:
        top = -math.inf
        for c in range(classes):
            work[c] = weights[len(weights) - 1, c]
        for k in range(bag.starts[row], bag.starts[row + 1]):
            word = weights[bag.ids[k]]
            value = bag.weights[k]
            for c in range(classes):
                work[c] += value * word[c]
        for c in range(classes):
            top = max(top, work[c])
        total = 0.0
        for c in range(classes):
            work[c] = 1 / (1 + math.exp(min(-work[c], 60))) if sigmoid else math.exp(work[c] - top)
            total += work[c]
        for c in range(classes):
            gap = targets[row, c] - work[c] / (1 if sigmoid else total) - duals[row, c]
            left += gap * gap
            duals[row, c] += rate * gap
            work[c] = strength * rate * gap
            weights[len(weights) - 1, c] += work[c]
        for k in range(bag.starts[row], bag.starts[row + 1]):
            word = weights[bag.ids[k]]
            value = bag.weights[k]
            for c in range(classes):
                word[c] += value * work[c]
    return math.sqrt(left)
