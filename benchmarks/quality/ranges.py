"""`bayes` beside Optuna's samplers, each with its own native ranges, on the live objectives.

python benchmarks/quality/ranges.py OUT
"""

import argparse
import math
import time
from functools import partial
from pathlib import Path
from typing import Any

import networks
import numpy as np
import optuna
import suite
from kept import Floats, kept, mean
from tabulate import tabulate

from nas_agents import make_agent
from nas_gym import Float, Int, Objective

TRIALS = 40
SAMPLERS = {"TPE": optuna.samplers.TPESampler, "GP": optuna.samplers.GPSampler}


def suggested(trial: Any, objective: Objective) -> dict[str, Any]:
    """As an Optuna user writes it: an inactive choice is not suggested."""
    values: dict[str, Any] = {}
    for name, listed in objective.choices.items():
        needs: Any = (objective.conditions or {}).get(name, {})
        if not all(values[parent] in wanted for parent, wanted in needs.items()):
            values[name] = None
        elif isinstance(listed, Int | Float):
            suggest = trial.suggest_int if isinstance(listed, Int) else trial.suggest_float
            values[name] = suggest(name, listed[0], listed[-1], log=listed.log)
        else:
            values[name] = trial.suggest_categorical(name, listed)
    return values


def gain(objective: Objective, values: dict[str, Any]) -> float:
    """The score, negated if it is minimised. NaN if the training diverges."""
    try:
        return float(objective.function(**values)) * (-1 if objective.minimise else 1)
    except ValueError as error:
        if isinstance(error, TypeError):  # scikit-learn's refusal of a parameter is both.
            raise
        return math.nan


def search(agent: str, objective: Objective, seed: int, trials: int = TRIALS) -> Floats:
    """For each trial, its gain and the CPU seconds that the agent took over it."""
    if agent in SAMPLERS:
        study = optuna.create_study(direction="maximize", sampler=SAMPLERS[agent](seed=seed))
    else:
        study = make_agent(agent).start(objective, seed)
    rows = []
    for _ in range(trials):
        start = time.process_time()
        trial = study.ask()
        values = suggested(trial, objective) if agent in SAMPLERS else trial.values
        asked = time.process_time()
        result = gain(objective, values)
        scored = time.process_time()
        study.tell(trial, result)
        rows.append((result, asked - start + time.process_time() - scored))
    return np.array(rows)


def _searches(agent: str, objective: Objective, seeds: int, trials: int) -> list[Floats]:
    return [search(agent, objective, seed, trials) for seed in range(seeds)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--agents", default="random,TPE,GP,bayes")
    parser.add_argument("--objectives", default=",".join(suite.HELD_OUT | networks.HELD_OUT))
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--trials", type=int, default=TRIALS)
    given = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    rows = []
    for name in given.objectives.split(","):
        objective = (suite.TUNING | suite.HELD_OUT | networks.TUNING | networks.HELD_OUT)[name]
        sign = -1 if objective.minimise else 1
        level = None
        for agent in given.agents.split(","):
            measure = partial(_searches, agent, objective, given.seeds, given.trials)
            runs = kept(given.out, f"{name}-{agent}-{given.seeds}-{given.trials}", measure)
            best = np.fmax.accumulate(runs[..., 0], 1)
            level = best[:, -1].mean() if agent == "TPE" else level
            reached = np.flatnonzero(best.mean(0) >= (math.inf if level is None else level))
            rows.append(
                {
                    "objective": f"{name} (lower is better)" if objective.minimise else name,
                    "agent": agent,
                    "best at 25": mean(sign * best[:, :25][:, -1], 4),
                    f"best at {given.trials}": mean(sign * best[:, -1], 4),
                    "trials to TPE's result": reached[0] + 1 if len(reached) else "",
                    "ms a proposal, last 10": f"{1000 * runs[:, -10:, 1].mean():.1f}",
                }
            )
    print(tabulate(rows, "keys", "github", disable_numparse=True))


if __name__ == "__main__":
    main()
