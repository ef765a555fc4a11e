"""One search on ranges by ask and tell, as a user tunes a model. Each returns CPU seconds."""

import math
import time
from typing import Any

from nas_agents import make_agent
from nas_gym import Float, Int

TRIALS = 150
RANGES: dict[str, Any] = {
    "rate": Float(1e-5, 1, log=True),
    "decay": Float(1e-6, 0.1, log=True),
    "dropout": Float(0, 0.8),
    "momentum": Float(0, 1),
    "width": Int(8, 512, log=True),
    "batch": Int(8, 256),
}
LISTS = {"optimizer": ["adam", "sgd", "rmsprop"], "norm": ["none", "batch"]}


def score(values: dict[str, Any]) -> float:
    loss = (math.log10(values["rate"]) + 2.3) ** 2 + (math.log10(values["decay"]) + 4) ** 2 / 8
    loss += (values["dropout"] - 0.2) ** 2 + (values["momentum"] - 0.85) ** 2
    loss += math.log2(values["width"] / 200) ** 2 / 4 + values["batch"] / 500
    return -float(loss + 0.3 * (values.get("optimizer") == "sgd"))


def bayes(mixed: bool, seed: int) -> float:
    """With `mixed`, the space has two lists beside its ranges."""
    start = time.process_time()
    searcher = make_agent("bayes").start(RANGES | (LISTS if mixed else {}), seed)
    for _ in range(TRIALS):
        proposal = searcher.ask()
        searcher.tell(proposal, score(proposal.values))
    return time.process_time() - start


def tpe(mixed: bool, seed: int) -> float:
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    start = time.process_time()
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed))
    for _ in range(TRIALS):
        trial = study.ask()
        for name, values in RANGES.items():
            suggest = trial.suggest_int if isinstance(values, Int) else trial.suggest_float
            suggest(name, values[0], values[-1], log=values.log)
        for name, listed in LISTS.items() if mixed else ():
            trial.suggest_categorical(name, listed)
        study.tell(trial, score(trial.params))
    return time.process_time() - start
