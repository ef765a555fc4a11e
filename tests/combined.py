"""A case of reference.py as each kind of nas-gym task, and an agent that follows its script."""

import functools
import itertools
import math
from dataclasses import replace

import gymnasium as gym
import numpy as np

from nas_agents.proposing import Proposer, ProposingAgent
from nas_agents.proposing.proposer import EachRow
from nas_gym import Objective
from nas_gym.fidelity import FidelitySpace
from nas_gym.outcome import Outcome
from nas_gym.space import Space
from nas_gym.task import LookupTask, TrainedTask
from reference import LIMIT, A, B

CHOICES = {"a": range(A), "b": range(B)}


def rules(case):
    active = [{"a": [0]}, {"a": [1]}] if case.either else {"a": [0, 1]}
    return {
        "conditions": {"b": active} if case.conditions else None,
        "allowed": (lambda a, b: (a, b) != (1, 2)) if case.forbidden else None,
    }


def goal(case):
    """The environment's arguments."""
    limit = {"limit": f"size<={LIMIT}"} if case.limit else {}
    limit |= {"known": "size"} if case.known else {}
    objectives = "score,max:size" if case.larger_is_better else "score,size"
    return limit | ({"objectives": objectives} if case.objectives else {})


def action(case, proposal):
    a, b, epochs = proposal
    return [a, b, epochs - 1] if case.epochs > 1 else [a, b]


def proposal_of(case, choices):
    return (int(choices[0]), int(choices[1]), int(choices[2]) + 1 if case.epochs > 1 else 1)


def negate(env):
    wrappers = gym.wrappers.vector if isinstance(env, gym.vector.VectorEnv) else gym.wrappers
    return wrappers.TransformReward(env, lambda reward: -reward)


def objective(case, on_epoch=lambda *_: None):
    function, arguments = function_of(case, on_epoch)
    return Objective(CHOICES, function, **arguments, **rules(case))


@functools.cache
def model_space(has_conditions):
    import torch

    from nas_gym import nn as nas

    def inner():
        return torch.nn.Linear(1, 1 + nas.value("b", range(B)))

    options = {a: torch.nn.Identity if has_conditions and a > 1 else inner for a in range(A)}
    return nas.ModelSpace(lambda: nas.choice("a", options), torch.zeros(1))


def network(case, on_epoch=lambda *_: None):
    """The choices and their conditions are found from a network, and epochs are saved."""
    function, arguments = function_of(case, on_epoch, checkpoints=True)
    takes_trial = case.epochs > 1

    def train(model, a, b, trial):
        return function(a, b, trial) if takes_trial else function(a, b)

    space = model_space(case.conditions)
    return space.objective(train, allowed=rules(case)["allowed"], **arguments)


def function_of(case, on_epoch, checkpoints=False):
    def each_epoch(a, b, first=1):
        for epoch in range(first, case.epochs + 1):
            if case.reached(a, b or 0, epoch) < epoch:
                return
            on_epoch(a, b, epoch)
            score, size, _ = case.result(a, b or 0, epoch)
            if score is None:
                raise ValueError("it diverged")
            metrics = {} if case.size_once and epoch > 1 else {"size": size}
            yield {"score": score, "cost": 1 + a % 2, **metrics}

    def once(a, b):
        return next(each_epoch(a, b))

    def reporting(a, b, trial):
        for result in each_epoch(a, b):
            if not trial.report(result):
                break

    def saving(a, b, trial):
        for epoch in trial.epochs():
            if (result := next(each_epoch(a, b, first=epoch + 1), None)) is None:
                return
            yield result

    by_epoch = reporting if case.callback else saving if checkpoints else each_epoch
    function, epochs = (by_epoch, case.epochs) if case.epochs > 1 else (once, None)
    known = {"size": lambda a, b: case.table[a, b or 0].size} if case.known else None
    arguments = {"minimise": case.minimise, "epochs": epochs, "worst": case.worst, "known": known}
    return function, arguments


class OfCase:
    def __init__(self, case):
        self.case, self.minimise, self.worst = case, case.minimise, case.worst
        self.space = Space(CHOICES, **rules(case))
        if case.epochs > 1:
            self.space = FidelitySpace(self.space, range(1, case.epochs + 1))


class Table(OfCase, LookupTask):
    metric_names = ("size",)

    def _results(self, choices):
        results = [self.case.result(*proposal_of(self.case, row)) for row in choices]
        return np.array(results, float).reshape(-1, 3)

    def evaluate(self, choices, keys, streams, score, cost):
        score[:], _, cost[:] = self._results(choices).T

    def metrics(self, choices):
        return self._results(choices)[:, 1:2]

    def known_metrics(self, architectures, names):
        rows = [self.case.table[self.case.architecture(a, b)] for a, b in architectures]
        return np.array([[row.size] for row in rows], float)


class WithModels(OfCase, TrainedTask):
    """A model is its proposal, and is handed back only when the search wants it."""

    def __init__(self, case, on_trial=lambda: None):
        super().__init__(case)
        self.on_trial = on_trial

    def trainer(self, trial):
        self.on_trial()
        proposal = proposal_of(self.case, trial.choices)
        score, size, cost = self.case.result(*proposal)
        if score is None:
            return Outcome(fault="it diverged", cost=cost, fidelity=proposal[2])
        model = repr((*self.case.architecture(*proposal[:2]), proposal[2])).encode()
        metrics = {"size": math.nan if size is None else size}
        return Outcome(score, cost, metrics=metrics, model=model if score > trial.beat else None)

    def tested(self, choices, chosen):
        return replace(chosen, test=chosen.score / 2)

    def save_model(self, choices, chosen, folder):
        folder.mkdir(exist_ok=True)
        (folder / "weights").write_bytes(chosen.model)


class Scripted(ProposingAgent):
    """Seed s leaves out the script's first s proposals. `heard` has what each search was told."""

    def __init__(self, case):
        super().__init__()
        self.case, self.knows_fidelity, self.heard = case, not case.in_full, {}

    def proposer(self, problem, seeds, settings):
        self.heard |= {seed: Ear() for seed in seeds}
        return Reader(self.case, problem, seeds, [self.heard[seed] for seed in seeds])


class Ear:
    def __init__(self):
        self.choices, self.rewards, self.losses = [], [], []

    def tell(self, choices, losses):
        self.losses.append((len(self.rewards) - 1, losses.tolist()))


class Reader(Proposer):
    def __init__(self, case, problem, seeds, ears):
        actions = [action(case, each)[: len(problem.space.sizes)] for each in case.script]
        self.scripts = [itertools.islice(itertools.cycle(actions), seed, None) for seed in seeds]
        self.ears, self.each_row = ears, EachRow(problem, ears)

    def ask(self, active):
        return np.array([next(script) for script in self.scripts])

    def tell(self, reward, info):
        for row in np.flatnonzero(info["evaluated"]):
            self.ears[row].choices.append(info["choices"][row].tolist())
            self.ears[row].rewards.append(reward[row])
        self.each_row.tell(reward, info)
