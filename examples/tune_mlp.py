"""Tune a scikit-learn network on the handwritten digits that come with it. From this folder:

nas-gym search tune_mlp:digits --agent bayes --queries 30 --workers 2 --out runs/digits
"""

import warnings

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

import nas_benchmarks
import nas_gym

images, labels = load_digits(return_X_y=True)
x_train, x_valid, y_train, y_valid = train_test_split(images / 16, labels, random_state=0)


def accuracy(layers: int, width: int, activation: str, rate: float, seed: int) -> float:
    model = MLPClassifier(
        [width] * layers, activation, learning_rate_init=rate, max_iter=15, random_state=seed
    )
    with warnings.catch_warnings(action="ignore"):  # Fifteen epochs do not converge, on purpose.
        return float(model.fit(x_train, y_train).score(x_valid, y_valid))


digits = nas_gym.Objective(
    {
        "layers": [1, 2, 3],
        "width": [16, 32, 64, 128],
        "activation": ["relu", "tanh", "logistic"],
        "rate": [1e-4, 1e-3, 1e-2, 1e-1],
    },
    accuracy,
    time_limit=60,
)

if __name__ == "__main__":
    record = nas_benchmarks.search(digits, "bayes", queries=12, workers=2)
    print(f"validation accuracy {record.score:.3f} after {record.queries} trainings")
