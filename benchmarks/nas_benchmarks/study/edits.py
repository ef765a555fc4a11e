"""Edits to the user's own code and values, after which old and new scores must not mix."""

from collections.abc import Sequence
from dataclasses import replace

from nas_agents import Agent, agent_class
from nas_benchmarks.fingerprints.fingerprint import Fingerprint, differences
from nas_benchmarks.runs.store import Run
from nas_benchmarks.study.arms import Arm, Wrapper
from nas_gym import ArgumentError
from nas_gym.errors import warn
from nas_gym.protocol import SAME_SCORES
from nas_gym.search.record import Record
from nas_gym.task import Task

_ARGUMENT = "same_scores=True (--same-scores)"
_SOURCE = "the objective's code"
_MOST_NAMED = 5


def parts_of_agent(
    agent: str | Agent, reduction: type, wrappers: Sequence[Wrapper]
) -> dict[str, object]:
    """Return all that chooses what a search evaluates, by the names that a message gives them."""
    parts = {
        "the agent": agent_class(agent) if isinstance(agent, str) else agent,
        "the reduction": reduction,
    }
    return parts | {f"the wrapper {number}": each for number, each in enumerate(wrappers, 1)}


def _have_changed(names: Sequence[str]) -> str:
    """Return a clause which says that they have."""
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return f"{', '.join(names[:_MOST_NAMED])}{more} {'have' if len(names) > 1 else 'has'} changed"


def _of_task_since(record: Record, fingerprint: Fingerprint, task: Task) -> list[str]:
    """Return what has changed in a task since the record was made.

    A record without a fingerprint knows only the text of the objective's own function.
    """
    if record.fingerprint:
        return differences(record.fingerprint["task"], fingerprint)
    is_objective = record.protocol["task"] == "objective"
    source = record.protocol.get("code") if is_objective else None
    return [_SOURCE] if source and source != task.protocol.get("code") else []


def since_past(records: Sequence[Record], fingerprint: Fingerprint, task: Task) -> list[str]:
    """Return what has changed in a task since those records were made."""
    found = (name for record in records for name in _of_task_since(record, fingerprint, task))
    return list(dict.fromkeys(found))


def further_advice(edits: list[str]) -> str:
    """Return the end of another refusal of a past, so that one more try is enough."""
    if not edits:
        return ""
    return (
        f". Also, {_have_changed(edits)} since: if they would score the same now, add {_ARGUMENT}"
    )


def vouched_for(records: Sequence[Record], edits: list[str], same_scores: bool) -> list[str]:
    """Return all the edits that a past's trials are older than. New ones need `same_scores`."""
    if edits and not same_scores:
        raise ArgumentError(
            f"cannot build on past: {_have_changed(edits)} since its trials. "
            f"If they would score the same now, add {_ARGUMENT}; or else leave past out"
        )
    earlier = [name for record in records for name in record.protocol.get(SAME_SCORES, [])]
    return list(dict.fromkeys(earlier + edits))


def carried_on(run: Run, arms: list[Arm], retry_failed: bool) -> tuple[list[Arm], list[str]]:
    """Return the arms as they go on in that run, and the edits that its results are older than."""
    earlier = run.blanks()
    with_results = {
        label
        for label, blank in earlier.items()
        if len(blank.history["score"]) or run.has_results(label, failures=not retry_failed)
    }
    if not with_results or any(arm.label not in earlier for arm in arms):
        return arms, []
    going_on = []
    new_edits: list[str] = []
    for arm in arms:
        blank = earlier[arm.label]
        edits = _of_task_since(blank, arm.fingerprint["task"], arm.task)
        if blank.fingerprint and arm.label in with_results:
            edits += differences(blank.fingerprint["agent"], arm.fingerprint["agent"])
        new_edits += edits
        all_edits = list(dict.fromkeys(blank.protocol.get(SAME_SCORES, []) + edits))
        code = arm.code and blank.protocol.get("code")
        going_on.append(replace(arm, code=code, edits=all_edits))
    return going_on, list(dict.fromkeys(new_edits))


def refuse(run: Run, edits: list[str], is_same_call: bool) -> None:
    """Refuse to go on after those edits."""
    if edits == [_SOURCE] and not is_same_call:  # It may be a comment, so such a run resumes.
        warn(f"{_SOURCE} has changed; earlier results are kept.")
    elif edits:
        raise ArgumentError(
            f"cannot resume {run.folder}: {_have_changed(edits)} since its results were made. "
            f"If that changes no score, add {_ARGUMENT}; or else choose another folder"
        )
