"""A finished search of a lookup task under a larger budget, which keeps all that it had found.

Such a search stores only its record, so it is run again from its start. Most agents then repeat
what they did. One that plans for its budget, ignores its seed or has changed does not, and goes
on from the stored record with the rest of the budget.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from nas_benchmarks.runs.evaluations import evaluations_in
from nas_benchmarks.study.arms import Arm
from nas_benchmarks.study.past import PastTrial
from nas_gym.kernels.jit import Array
from nas_gym.search.record import Record
from nas_gym.search.rules import BUDGETS

RunSearch = Callable[[Arm, int], Record]  # Takes a seed.
_TOTALS = ("proposals", "queries", "cost", "seconds")


def begins_with(new: Record, old: Record) -> bool:
    """Say whether the new search found all that the old one did, at the same moments."""

    def entries(record: Record, indices: Array) -> set[tuple[object, ...]]:
        columns = (record.history[key][indices].tolist() for key in ("proposals", "score"))
        choices = map(tuple, record.history["choices"][indices].tolist())
        return set(zip(*columns, choices, strict=True))

    found = np.union1d(old.improving(), old.front()) if old.objectives else old.improving()
    everything = np.arange(len(new.history["score"]))
    return new.proposals >= old.proposals and entries(old, found) <= entries(new, everything)


def continued(arm: Arm, old: Record, run_search: RunSearch) -> Record:
    """Return the record of a search that goes on from the old one, under the arm's budget."""
    seed = old.seed
    assert seed is not None
    budget = arm.blank_record.protocol["budget"]
    totals = (old.proposals, old.queries, old.cost, old.seconds / 60)
    spent = dict(zip(BUDGETS, totals, strict=True))
    rest = {name: limit - spent[name] for name, limit in budget.items()}
    if min(rest.values()) > 0:
        # The old record may hold only its improvements, and the agent should hear of all results.
        again = run_search(_under(arm, old.protocol["budget"]), seed)
        if begins_with(again, old) and again.proposals == old.proposals:
            old = again
        past = {tuple(each.choices): each.outcome for each in evaluations_in(old)}
        told = [PastTrial(list(choices), outcome) for choices, outcome in past.items()]
        other_seed = int(np.random.SeedSequence([seed, old.proposals]).generate_state(1)[0])
        later = run_search(replace(_under(arm, rest), past=told, first=()), other_seed)
        old = _joined(old, later)
    (record,) = arm.finish([old], [seed])
    return record


def _under(arm: Arm, budget: Mapping[str, float]) -> Arm:
    rules = {key: value for key, value in arm.rules.items() if key not in BUDGETS}
    keep = "proposals" if rules["keep"] == "proposals" else "evaluations"
    return replace(arm, rules={**rules, **budget, "keep": keep}, shorten=None)


def _joined(old: Record, later: Record) -> Record:
    added = later.select(np.flatnonzero(later.history["proposals"] > 0))
    shifted = {key: added.history[key] + getattr(old, key) for key in _TOTALS}

    def columns(first: Mapping[str, Array], second: Mapping[str, Array]) -> dict[str, Array]:
        if not len(old.history["score"]):
            return dict(second)
        missing = np.full(len(added.history["score"]), np.nan)
        return {
            key: np.concatenate([each, second.get(key, missing)]) for key, each in first.items()
        }

    return replace(
        later,
        seed=old.seed,
        history=columns(old.history, added.history | shifted),
        metrics=columns(old.metrics, added.metrics),
        expected=columns(old.expected, added.expected),
        trials=old.trials,
        **{key: getattr(old, key) + getattr(later, key) for key in _TOTALS},
    )
