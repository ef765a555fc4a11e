"""Trainings that a search did not choose, made comparable with its own for a model.

Training longer improves nearly every score. Among a search's own trials that is a fair reward,
since only the best are carried on. But a past run carried on the best of other rivals, or all of
its trials. A model that heard those scores as they are would stay near them, however poor.
"""

from collections import defaultdict
from functools import partial

import numpy as np

from nas_agents.base import Problem
from nas_agents.proposing.proposer import OneSearch
from nas_gym.kernels.jit import Array


class OnOneScale:
    """Tells a model each architecture's longest training. `tell` takes choices with their level.

    If the model did not propose the architecture, its score keeps only the gain of the rungs that
    its rank among all would have earned it here. A level's gain over the lowest rung is the median
    of the architectures that have a score at both, and a score waits until that is known.
    Nor does such an architecture's later failure replace its score: with no neighbours to show
    that it was bad luck, that would keep the model away from the past's best region.
    """

    def __init__(self, problem: Problem, rungs: list[int], share: float, model: OneSearch) -> None:
        self._space = problem.space.without_fidelity
        self._fidelity = problem.space.fidelity
        self._rungs = rungs
        self._base = rungs[0]
        self._share = share
        self._model = model
        sought = problem.goal.sought
        self._is_score = np.array([name == "score" for name in problem.goal.columns])
        self._is_score[len(sought) :] = False  # A limit keeps its own scale.
        self._proposed: set[int] = set()
        self._curves: dict[int, dict[int, Array]] = defaultdict(dict)  # By key, then by level.
        self._waiting: dict[int, Array] = {}  # By key, architectures with a result to pass on.

    def tell(self, choices: Array, result: Array) -> None:
        architecture = self._fidelity.architectures(choices).copy()
        key = self._space.keys(architecture[None]).item()
        if np.isfinite(result[0]):
            self._curves[key][int(self._fidelity.level(choices))] = result
        if key in self._proposed or key not in self._curves:
            self._model.tell(architecture, result)
        else:
            self._waiting[key] = architecture

    def ask(self) -> Array:
        # The first proposal is made blind, since the past may cover only a corner of the space.
        if self._waiting and self._proposed:
            self._pass_on_waiting()
        architecture = self._model.ask()
        self._proposed.add(self._space.keys(architecture[None]).item())
        return architecture

    def _pass_on_waiting(self) -> None:
        gains = self._gains()
        levels = sorted(gains)
        gain_at = partial(np.interp, xp=levels, fp=[gains[level] for level in levels])
        at_base = {}
        for key, curve in self._curves.items():
            if levels[0] <= (level := max(curve)) <= levels[-1]:
                at_base[key] = curve[level] + gain_at(level) * self._is_score
        ordered = np.sort([result[self._is_score].sum() for result in at_base.values()])
        for key in [key for key in self._waiting if key in at_base]:
            ahead = ordered.searchsorted(at_base[key][self._is_score].sum()) / len(ordered)
            earned = max(level for k, level in enumerate(self._rungs) if ahead < self._share**k)
            gain = gain_at(min(earned, max(self._curves[key])))
            self._model.tell(self._waiting.pop(key), at_base[key] - gain * self._is_score)

    def _gains(self) -> dict[int, float]:
        """Return, by level, how far the score's loss is below that at the base."""
        gains: dict[int, list[float]] = {self._base: [0.0]}
        for curve in self._curves.values():
            if self._base in curve:
                for level, result in curve.items():
                    gain = curve[self._base][self._is_score].sum() - result[self._is_score].sum()
                    gains.setdefault(level, []).append(gain)
        return {level: float(np.median(each)) for level, each in gains.items()}
