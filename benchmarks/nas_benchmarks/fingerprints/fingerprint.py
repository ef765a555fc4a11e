"""Taking fingerprints, and telling what differs between two."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from contextvars import ContextVar

from nas_benchmarks.fingerprints.bytecode import short_digest
from nas_benchmarks.fingerprints.walk import Digests, digests_of

Parts = Mapping[str, object]  # Code and values, by the names that a message gives them.
# By name, the digests that each piece of code or value is known by. One match is enough.
Fingerprint = dict[str, list[str]]

# A run may change the user's values, as when a trial fills a cache. That is no edit. So for each
# name and the digests that a run left it with, this has its entry from before that run, if any.
_before_runs: dict[tuple[str, Digests], list[str] | None] = {}
_taken: ContextVar[list[tuple[Parts, dict[str, Digests]]]] = ContextVar("taken")


def fingerprint_of(parts: Parts) -> Fingerprint:
    """Return the fingerprint of the user's own code and values in those parts."""
    found = digests_of(parts)
    _taken.get([]).append((parts, found))
    entries = {name: _entry(name, digests) for name, digests in found.items()}
    return {name: entry for name, entry in entries.items() if entry is not None}


def _entry(name: str, digests: Digests) -> list[str] | None:
    before = _before_runs.get((name, digests), [])
    return None if before is None else list(dict.fromkeys([*before, *digests]))


@contextlib.contextmanager
def noting_side_effects() -> Iterator[None]:
    """Note how the block changes the values of the fingerprints that it takes."""
    token = _taken.set([])
    try:
        yield
    finally:
        taken = _taken.get()
        _taken.reset(token)
        effects = {
            (name, digests): _entry(name, before[name]) if name in before else None
            for parts, before in taken
            for name, digests in digests_of(parts).items()
            if before.get(name) != digests
        }
        _before_runs.update(effects)


def differences(before: Mapping[str, Sequence[str]], now: Mapping[str, Sequence[str]]) -> list[str]:
    """Return the names of what has changed.

    What only one of them has is left out: whatever began or ceased to use it has changed too.
    """
    names = [name for name in now if name in before and set(before[name]).isdisjoint(now[name])]
    return [name for name in names if not any(other.startswith(f"{name} ") for other in names)]


def checksum(fingerprint: Fingerprint) -> str:
    """Return one digest for all of it, which is the same from any folder."""
    return short_digest(repr(sorted((name, entry[:1]) for name, entry in fingerprint.items())))
