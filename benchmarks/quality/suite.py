"""Eight live objectives with ranges and conditions, on scikit-learn's bundled and generated data.

A trial takes some tens of milliseconds, and gives the same score each time. The defaults of
`bayes` were chosen on TUNING, and never on HELD_OUT.
"""

import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

from sklearn import datasets, ensemble, metrics, neural_network, preprocessing, svm
from sklearn.decomposition import PCA
from sklearn.linear_model import SGDClassifier
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from nas_gym import Float, Int, Objective

# Each data set, and the number of its rows to train on. The others validate.
_DATA: dict[str, tuple[Callable[[], Any], int]] = {
    "digits": (lambda: [part[:1000] for part in datasets.load_digits(return_X_y=True)], 400),
    "diabetes": (lambda: datasets.load_diabetes(return_X_y=True), 220),
    "cancer": (lambda: datasets.load_breast_cancer(return_X_y=True), 280),
    "friedman": (lambda: datasets.make_friedman1(700, noise=0.5, random_state=0), 300),
}


@cache
def split(name: str) -> list[Any]:
    load, rows = _DATA[name]
    x, y = load()
    parts: list[Any] = train_test_split(preprocessing.scale(x), y, train_size=rows, random_state=0)
    return parts


def validated(model: Any, name: str, measure: str) -> float:
    x, held_x, y, held_y = split(name)
    with warnings.catch_warnings(action="ignore"):
        model.fit(x, y)
        if measure == "log_loss":
            return float(metrics.log_loss(held_y, model.predict_proba(held_x)))
        return float(getattr(metrics, measure)(held_y, model.predict(held_x)))


def active(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _network(kind: Any, layers: int, **values: Any) -> Any:
    widths = [values.pop(f"width_{k}") for k in (1, 2, 3)][:layers]
    return kind(hidden_layer_sizes=widths, max_iter=8, random_state=0, **active(values))


def _svc(**values: Any) -> float:
    return validated(svm.SVC(max_iter=2000, **active(values)), "digits", "accuracy_score")


def _svr(**values: Any) -> float:
    return validated(svm.SVR(max_iter=5000, **active(values)), "friedman", "mean_squared_error")


def _classifier(**values: Any) -> float:
    return validated(_network(neural_network.MLPClassifier, **values), "digits", "log_loss")


def _regressor(**values: Any) -> float:
    return validated(_network(neural_network.MLPRegressor, **values), "friedman", "r2_score")


def _boosting(**values: Any) -> float:
    model = ensemble.GradientBoostingRegressor(random_state=0, **active(values))
    return validated(model, "diabetes", "mean_squared_error")


def _boosted_classes(**values: Any) -> float:
    model = ensemble.GradientBoostingClassifier(random_state=0, **active(values))
    return validated(model, "cancer", "log_loss")


def _linear(**values: Any) -> float:
    model = SGDClassifier(max_iter=5, tol=None, random_state=0, **active(values))
    return validated(model, "digits", "accuracy_score")


def _pipeline(components: int, whiten: bool, model: str, **values: Any) -> float:
    last = {"neighbours": KNeighborsClassifier, "svc": svm.SVC}[model](**active(values))
    steps = make_pipeline(PCA(components, whiten=whiten, random_state=0), last)
    return validated(steps, "digits", "accuracy_score")


def _kernel_machine(function: Any, minimise: bool, **more: Any) -> Objective:
    choices = {
        "kernel": ["linear", "rbf", "poly", "sigmoid"],
        "C": Float(1e-3, 1e3, log=True),
        "gamma": Float(1e-5, 10, log=True),
        "degree": Int(2, 5),
        "coef0": Float(-1, 1),
    }
    conditions = {
        "gamma": {"kernel": ["rbf", "poly", "sigmoid"]},
        "degree": {"kernel": ["poly"]},
        "coef0": {"kernel": ["poly", "sigmoid"]},
    }
    return Objective(choices | more, function, minimise=minimise, conditions=conditions)


def _perceptron(function: Any, minimise: bool) -> Objective:
    choices = {
        "layers": Int(1, 3),
        **{f"width_{k}": Int(4, 128, log=True) for k in (1, 2, 3)},
        "activation": ["relu", "tanh", "logistic"],
        "solver": ["sgd", "adam"],
        "learning_rate_init": Float(1e-5, 1, log=True),
        "momentum": Float(0, 0.99),
        "alpha": Float(1e-7, 10, log=True),
        "batch_size": Int(32, 256, log=True),
    }
    conditions: dict[str, Any] = {
        "width_2": {"layers": [2, 3]},
        "width_3": {"layers": [3]},
        "momentum": {"solver": ["sgd"]},
    }
    return Objective(choices, function, minimise=minimise, conditions=conditions)


_TREES = {
    "n_estimators": Int(3, 40, log=True),
    "learning_rate": Float(1e-3, 1, log=True),
    "max_depth": Int(1, 6),
    "min_samples_leaf": Int(1, 64, log=True),
    "subsample": Float(0.2, 1),
    "max_features": Float(0.05, 1),
}

svc = _kernel_machine(_svc, minimise=False)
svr = _kernel_machine(_svr, minimise=True, epsilon=Float(1e-3, 10, log=True))
classifier = _perceptron(_classifier, minimise=True)
regressor = _perceptron(_regressor, minimise=False)
boosting = Objective(
    _TREES | {"loss": ["squared_error", "huber"], "alpha": Float(0.5, 0.99)},
    _boosting,
    minimise=True,
    conditions={"alpha": {"loss": ["huber"]}},
)
boosted_classes = Objective(
    _TREES | {"loss": ["log_loss", "exponential"], "ccp_alpha": Float(1e-6, 0.1, log=True)},
    _boosted_classes,
    minimise=True,
)
linear = Objective(
    {
        "loss": ["hinge", "log_loss", "modified_huber", "perceptron"],
        "penalty": ["l2", "l1", "elasticnet"],
        "alpha": Float(1e-7, 1, log=True),
        "l1_ratio": Float(0, 1),
        "learning_rate": ["optimal", "constant", "invscaling"],
        "eta0": Float(1e-6, 1, log=True),
        "power_t": Float(0.1, 1),
    },
    _linear,
    conditions={
        "l1_ratio": {"penalty": ["elasticnet"]},
        "eta0": {"learning_rate": ["constant", "invscaling"]},
        "power_t": {"learning_rate": ["invscaling"]},
    },
)
pipeline = Objective(
    {
        "components": Int(2, 60),
        "whiten": [False, True],
        "model": ["neighbours", "svc"],
        "n_neighbors": Int(1, 50, log=True),
        "weights": ["uniform", "distance"],
        "C": Float(1e-2, 1e4, log=True),
        "gamma": Float(1e-5, 1, log=True),
    },
    _pipeline,
    conditions={
        **{name: {"model": ["neighbours"]} for name in ("n_neighbors", "weights")},
        **{name: {"model": ["svc"]} for name in ("C", "gamma")},
    },
)

TUNING = {"svc": svc, "classifier": classifier, "boosting": boosting, "linear": linear}
HELD_OUT = {
    "svr": svr,
    "regressor": regressor,
    "boosted_classes": boosted_classes,
    "pipeline": pipeline,
}
