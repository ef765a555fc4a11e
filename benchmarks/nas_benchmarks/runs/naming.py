"""Which records are of one benchmark, and what the benchmarks and their agents are called."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from nas_gym.protocol import SAME_SCORES, SCORED_WITH
from nas_gym.search.record import Record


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


def comparable(protocol: Mapping[str, Any]) -> dict[str, Any]:
    """Return the protocol without the list of edits that, by the user's word, changed no score."""
    return {key: value for key, value in protocol.items() if key != SAME_SCORES}


def problem(record: Record) -> dict[str, Any]:
    """Return the part of the protocol that says what is searched for."""
    keys = (*record.about.task_keys, "limit", "objectives", SCORED_WITH)
    return {key: record.protocol.get(key) for key in keys}


def _same(a: dict[str, Any], b: dict[str, Any]) -> bool:
    """A later version may describe the same task with more keys."""
    return all(a[key] == b[key] for key in a.keys() & b.keys())


def _parted(arms: Sequence[Record], indices: list[int]) -> list[list[int]]:
    """One task is several benchmarks if a suite says so, as for two of its reductions."""
    pairs = itertools.combinations((arms[k] for k in indices), 2)
    twice = any(
        a.agent == b.agent and comparable(a.protocol) != comparable(b.protocol) for a, b in pairs
    )
    names = dict.fromkeys(arms[k].benchmark for k in indices)
    if twice and all(names):
        return [[k for k in indices if arms[k].benchmark == name] for name in names]
    return [indices]


def _titles(firsts: list[Record]) -> list[str]:
    """Return each task's title, with no more of its protocol than tells it from the others."""
    problems = list(map(problem, firsts))
    names = [
        record.about.name or " ".join(str(each[k]) for k in ("task", "dataset") if each.get(k))
        for record, each in zip(firsts, problems, strict=True)
    ]
    keys = dict.fromkeys(key for each in problems for key in each if key != "choices")
    for key in sorted(keys, key=lambda key: key in ("checksum", "code")):
        width = 8 if key in ("checksum", "code") else 40
        values = [as_text(each.get(key))[:width] for each in problems]
        kinds = Counter(name for name, _ in set(zip(names, values, strict=True)))
        names = [
            f"{name} {key}={value}" if kinds[name] > 1 and each.get(key) is not None else name
            for name, value, each in zip(names, values, problems, strict=True)
        ]
    return names


def by_benchmark(arms: Sequence[Record]) -> dict[str, dict[int, str]]:
    """Given a record of each arm, return the indices and agents of each benchmark's arms."""
    problems = list(map(problem, arms))
    tasks: list[list[int]] = []
    for k, each in enumerate(problems):
        same = (task for task in tasks if all(_same(each, problems[j]) for j in task))
        if task := next(same, None):
            task.append(k)
        else:
            tasks.append([k])
    sets = [indices for task in tasks for indices in _parted(arms, task)]
    titles = _titles([arms[indices[0]] for indices in sets])
    found: dict[str, dict[int, str]] = {}
    for indices, title in zip(sets, titles, strict=True):
        given = {arms[k].benchmark for k in indices} - {""}
        name = given.pop() if len(sets) > 1 and len(given) == 1 else title
        unused = next(each for each in numbered(name) if each not in found)
        found[unused] = {k: arms[k].agent for k in indices}
    return found


def numbered(name: str) -> Iterator[str]:
    return itertools.chain([name], (f"{name} ({copy})" for copy in itertools.count(2)))
