"""What may change between a run and its resumption."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from nas_benchmarks.runs.plan import Plan, as_json
from nas_benchmarks.runs.store import Run
from nas_benchmarks.study.arms import Arm
from nas_gym import ArgumentError
from nas_gym.errors import warn
from nas_gym.goals import Status
from nas_gym.space import INVALID
from nas_gym.wrappers import Record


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


def refuse_changes(run: Run, plan: Plan, arms: list[Arm]) -> None:
    """Refuse whatever would make the stored results mean something else, and warn of the rest."""
    earlier = run.blanks()
    if not earlier:
        return
    notices: list[str] = []
    try:
        if list(earlier) != [arm.label for arm in arms]:
            raise ArgumentError(f"its agents are {', '.join(earlier)}")
        for arm in arms:
            notices += _protocol_changes(earlier[arm.label], arm.blank_record, plan)
            notices += _setting_changes(earlier[arm.label], arm, plan)
            _refuse_rejected(run.records(earlier[arm.label]), arm)
    except ArgumentError as error:
        raise ArgumentError(f"cannot resume {run.folder}: {error}") from None
    for what in dict.fromkeys(notices):
        warn(f"{what} has changed; earlier results are kept.")


def _changed(what: str, before: Any, now: Any) -> ArgumentError:
    return ArgumentError(f"{what} has changed, from {before!s:.200} to {now!s:.200}")


def _protocol_changes(was: Record, blank: Record, plan: Plan) -> Iterator[str]:
    before = dict.fromkeys(("wrappers", "limit", "objectives")) | was.protocol
    now = as_json(blank.protocol)
    if plan.began_in_format > 1:  # Format 1 did not store the choices of every task.
        before = {"choices": was.about.choices} | before
        now = {"choices": blank.about.choices} | now
    for key in before:
        if before[key] == now.get(key) or key == "budget":
            continue
        if key == "version":
            yield "nas-gym's version"
        elif key == "code" and now["task"] == "objective":
            yield "the objective's code"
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


def _refuse_rejected(stored: list[Record], arm: Arm) -> None:
    """The function `allowed` cannot be stored, so what it says of the stored trials is checked."""
    rejected = 0
    for record in stored:
        tried = record.history["choices"][record.history["status"] != Status.INVALID]
        if len(tried):
            keys = arm.task.space.keys(np.unique(tried, axis=0).astype(np.int64))
            rejected += int(np.count_nonzero(keys == INVALID))
    if rejected:
        raise ArgumentError(
            f"allowed now rejects {rejected:,} stored trial{'s' * (rejected > 1)}. Put the rule "
            "back, or search into a new folder"
        )
