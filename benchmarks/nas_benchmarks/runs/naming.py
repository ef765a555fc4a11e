"""Which records are of one benchmark, and what the benchmarks and their agents are called."""

import itertools
import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

from nas_gym.search.record import Record

ON = " on "  # With several benchmarks, an arm's label is "AGENT on BENCHMARK".
# Of a task's arguments, these change how it is searched, and leave its scores comparable.
_OF_THE_SEARCH = ("sampler", "multi_fidelity", "time_limit", "package")


def as_text(value: Any) -> str:
    if isinstance(value, dict):
        texts = {
            k: f"({as_text(v)})" if isinstance(v, dict) else as_text(v) for k, v in value.items()
        }
        return ", ".join(f"{key}={text}" for key, text in texts.items())
    if isinstance(value, list):
        return f"[{', '.join(map(as_text, value))}]"
    if isinstance(value, float) and math.isfinite(value):
        return f"{value:.12g}"
    return "none" if value is None else str(value)


def problem(record: Record) -> dict[str, Any]:
    """The part of the protocol that says what is searched for. The task's own keys come first."""
    own = itertools.takewhile(lambda key: key not in ("reduction", "budget"), record.protocol)
    keys = [key for key in (*own, "limit", "objectives") if key not in _OF_THE_SEARCH]
    return {key: record.protocol.get(key) for key in keys}


def _same(a: dict[str, Any], b: dict[str, Any]) -> bool:
    """A later version may describe the same task with more keys."""
    return all(a[key] == b[key] for key in a.keys() & b.keys())


def _parted(arms: Sequence[Record], places: list[int]) -> list[list[int]]:
    """One task is several benchmarks if its labels say so, as for two of its reductions."""
    labels = {k: arms[k].agent.partition(ON) for k in places}
    if all(label[2] for label in labels.values()) and any(
        labels[j][0] == labels[k][0] and arms[j].protocol != arms[k].protocol
        for j, k in itertools.combinations(places, 2)
    ):
        names = dict.fromkeys(label[2] for label in labels.values())
        return [[k for k in places if labels[k][2] == name] for name in names]
    return [places]


def _titles(firsts: list[Record]) -> list[str]:
    """Each task's title, with no more of its protocol than tells it from the others."""
    problems = list(map(problem, firsts))
    names = [
        record.about.name or " ".join(str(each[k]) for k in ("task", "dataset") if each.get(k))
        for record, each in zip(firsts, problems, strict=True)
    ]
    keys = dict.fromkeys(key for each in problems for key in each if key != "choices")
    for key in sorted(keys, key=lambda key: key in ("checksum", "code")):
        values = [
            as_text(each.get(key))[: 8 if key in ("checksum", "code") else 40] for each in problems
        ]
        kinds = Counter(name for name, _ in set(zip(names, values, strict=True)))
        names = [
            f"{name} {key}={value}" if kinds[name] > 1 and each.get(key) is not None else name
            for name, value, each in zip(names, values, problems, strict=True)
        ]
    return names


def by_benchmark(arms: Sequence[Record]) -> dict[str, dict[int, str]]:
    """Given a record of each arm: for each benchmark's name, its arms' places and agents."""
    problems = list(map(problem, arms))
    tasks: list[list[int]] = []
    for k, each in enumerate(problems):
        same = (task for task in tasks if all(_same(each, problems[j]) for j in task))
        if (task := next(same, None)) is None:
            tasks.append(task := [])
        task.append(k)
    sets = [places for task in tasks for places in _parted(arms, task)]
    given = [{arms[k].agent.partition(ON)[2] for k in places} - {""} for places in sets]
    found: dict[str, dict[int, str]] = {}
    titles = _titles([arms[places[0]] for places in sets])
    for places, names, title in zip(sets, given, titles, strict=True):
        named = len(sets) > 1 and len(names) == 1
        agents = {k: arms[k].agent.partition(ON)[0] if named else arms[k].agent for k in places}
        title = next(iter(names)) if named else title
        found[next(name for name in numbered(title) if name not in found)] = agents
    return found


def numbered(name: str) -> "itertools.chain[str]":
    return itertools.chain([name], (f"{name} ({copy})" for copy in itertools.count(2)))
