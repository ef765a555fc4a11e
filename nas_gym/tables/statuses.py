"""What a table says about how each run ended."""

from collections.abc import Collection, Iterable
from enum import IntEnum

from nas_gym.tables.exports import spelt
from nas_gym.tables.headers import words_of


class Ending(IntEnum):
    """How a run ended. Where columns disagree, the later one of these holds."""

    UNSAID = 0
    FINISHED = 1
    STOPPED = 2  # By something else than its architecture, for all we know.
    FAILED = 3


_FINISHED = {"complete", "completed", "finished", "success", "succeeded", "successful", "ok"}
_FINISHED |= {"done", "scored", "over_limit"}
_FAILED = {"fail", "failed", "failure", "error", "diverged", "nan", "oom"}
_STOPPED = {"pruned", "crashed", "killed", "preempted", "running", "stopped", "early_stopped"}
_STOPPED |= {"cancelled", "canceled", "timeout", "timed_out", "aborted", "abandoned"}
_BOOLEANS = {"true": True, "yes": True, "1": True, "1.0": True}
_BOOLEANS |= {"false": False, "no": False, "0": False, "0.0": False}


def _word(text: str) -> str:
    """Return a status without the class before it, as in TrialState.COMPLETE."""
    return spelt(text).rpartition("state.")[2].rpartition("status.")[2].rstrip(".")


def _flagged(column: str) -> Ending | None:
    """Return what a true value means in a column such as `diverged` or `is_finished`."""
    word = "_".join(word for word in words_of(column) if word not in ("is", "has", "was"))
    kinds = {Ending.FINISHED: _FINISHED, Ending.STOPPED: _STOPPED, Ending.FAILED: _FAILED}
    return next((ending for ending, words in kinds.items() if word in words), None)


def holds_statuses(column: str, texts: Iterable[str]) -> bool:
    """Say whether a column's values show that it is a status, though it is not called one."""
    words = set(map(_word, texts)) - {""}
    if _flagged(column) and words <= _BOOLEANS.keys():
        return True
    return bool(words & _FINISHED) and bool(words & (_FAILED | _STOPPED))


def ending_of(column: str, text: str, finished: Collection[str]) -> Ending:
    """Return what a status means. A word that is not known, or in `finished`, has not finished."""
    word = _word(text)
    if word in _FINISHED or word in map(_word, finished):
        return Ending.FINISHED
    if flagged := _flagged(column):
        if _BOOLEANS.get(word):
            return flagged
        if flagged is not Ending.FINISHED:
            return Ending.UNSAID
        return Ending.FAILED if "success" in words_of(column) else Ending.STOPPED
    if "code" in words_of(column) and _BOOLEANS.get(word) is False:
        return Ending.FINISHED
    if word == "terminated":  # Ray Tune says so too of a trial that its scheduler stopped.
        return Ending.UNSAID
    return Ending.FAILED if word in _FAILED else Ending.STOPPED
