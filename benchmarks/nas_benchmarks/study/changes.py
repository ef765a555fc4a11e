"""What may change between a run and its resumption."""

import os
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from nas_benchmarks.runs.naming import as_text
from nas_benchmarks.runs.plan import Plan, as_json
from nas_benchmarks.runs.store import Run
from nas_benchmarks.study.arms import Arm
from nas_gym import ArgumentError
from nas_gym.episodes.setup import set_up
from nas_gym.goals import Status
from nas_gym.protocol import SAME_SCORES
from nas_gym.search.rules import BUDGETS
from nas_gym.space import INVALID
from nas_gym.wrappers import Record

_MAY_DIFFER = ("rules", "compute", "folder", "began_in_format")  # In two calls for one run.


def extended(earlier: dict[str, Record], larger: dict[str, float]) -> dict[str, float]:
    """Limits may only rise: a lower or a new one could cut off finished evaluations."""
    budget: dict[str, float] = {}
    for blank in earlier.values():
        budget = blank.protocol["budget"]
        for name, limit in larger.items():
            if limit < budget.get(name, float("inf")):
                has = ", ".join(f"{key}={value:g}" for key, value in budget.items())
                raise ArgumentError(f"resume can only raise this run's budget, which is {has}")
    return budget | larger if larger else {}


def same_plan(run: Run, asked: Plan) -> Plan:
    """Return the run's plan with the budget and workers that are asked for, if all else agrees."""
    stored = run.plan()

    def facts(plan: Plan) -> dict[str, Any]:
        found = {key: value for key, value in vars(plan).items() if key not in _MAY_DIFFER}
        rules = {key: key in BUDGETS or value for key, value in plan.rules.items()}
        simple: dict[str, Any] = as_json(found | {"budget, patience or keep": rules})
        return simple

    def past_from_there(plan: Plan) -> list[str]:
        return [os.path.relpath(folder, plan.folder) for folder in plan.past]

    if past_from_there(stored) == past_from_there(asked):  # The runs have moved together.
        stored = replace(stored, past=asked.past)
    before = facts(stored)
    lead = f"{run.folder} holds another run"
    advice = "choose another folder, or resume that run as it is"
    if differing := [key for key, value in facts(asked).items() if value != before[key]]:
        raise ArgumentError(f"{lead}, which differs in its {differing[0]}: {advice}")
    if any(asked.rules[key] < stored.rules[key] for key in BUDGETS if key in asked.rules):
        raise ArgumentError(f"{lead}, with a larger budget: {advice}")
    return replace(asked, began_in_format=stored.began_in_format)


def refuse_changes(run: Run, plan: Plan, arms: list[Arm]) -> list[str]:
    """Refuse whatever would make the stored results mean something else, and return the rest."""
    earlier = run.blanks()
    if not earlier:
        return []
    notices: list[str] = []
    try:
        if list(earlier) != [arm.label for arm in arms]:
            raise ArgumentError(f"its agents are {', '.join(earlier)}")
        for arm in arms:
            notices += _protocol_changes(earlier[arm.label], arm.blank_record, plan)
            notices += _setting_changes(earlier[arm.label], arm, plan)
    except ArgumentError as error:
        raise ArgumentError(f"cannot resume {run.folder}: {error}") from None
    return list(dict.fromkeys(notices))


def _changed(what: str, before: Any, now: Any) -> ArgumentError:
    advice = ""
    if what in ("choices", "conditions", "epochs", "limit", "objectives"):
        advice = ". To build on its trials, search into a new folder with --past, or past=[DIR]"
    if isinstance(before, dict) and isinstance(now, dict):
        keys = [key for key in before | now if before.get(key) != now.get(key)]
        before, now = ({key: each.get(key) for key in keys} for each in (before, now))
    texts = f"from {as_text(before):.200} to {as_text(now):.200}"
    return ArgumentError(f"{what} has changed, {texts}{advice}")


def _protocol_changes(was: Record, blank: Record, plan: Plan) -> Iterator[str]:
    before = dict.fromkeys(("wrappers", "limit", "objectives", "past", "known")) | was.protocol
    now = as_json(blank.protocol)
    if plan.began_in_format > 1:  # Format 1 did not store the choices of every task.
        before = {"choices": was.about.choices} | before
        now = {"choices": blank.about.choices} | now
    for key in before:
        is_an_edit = key == SAME_SCORES or (key == "code" and now["task"] == "objective")
        if before[key] == now.get(key) or key == "budget" or is_an_edit:
            continue
        if key == "version":
            yield "nas-gym's version"
        else:
            raise _changed("the data" if key == "checksum" else key, before[key], now.get(key))


def _setting_changes(was: Record, arm: Arm, plan: Plan) -> Iterator[str]:
    name, given = plan.agents.get(arm.name, (arm.name, {}))
    chosen = {*given, *arm.agent._given, "trained", "trained_checksum"}
    now = arm.blank_record.settings
    for key, value in was.settings.items():
        if value == now.get(key):
            continue
        if not name or key in chosen or arm.agent.needs_training:
            raise _changed(key, value, now.get(key))
        yield f"a default of {arm.name}"


def refuse_rejected(run: Run, arms: list[Arm]) -> None:
    """Refuse if a stored trial is now ruled out. In other ways, `allowed` may change."""
    earlier = run.blanks()
    if not earlier:
        return
    rejected = 0
    for arm in arms:
        space = set_up(**arm.spec.kwargs).space
        for record in run.records(earlier[arm.label]):
            tried = record.history["choices"][record.history["status"] != Status.INVALID]
            if len(tried):
                keys = space.keys(np.unique(tried, axis=0).astype(np.int64))
                rejected += int(np.count_nonzero(keys == INVALID))
    if rejected:
        raise ArgumentError(
            f"cannot resume {run.folder}: allowed now rejects {rejected:,} stored "
            f"{'trials' if rejected > 1 else 'trial'}, or a limit on a known metric does. "
            "Put the rule back, or search into a new folder"
        )
