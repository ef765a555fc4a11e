"""What a table says about how each run ended."""

import re
from collections.abc import Collection, Sequence
from enum import IntEnum

import numpy as np

from nas_gym.data.columns import Column
from nas_gym.kernels.jit import Array
from nas_gym.tables.exports import spelt
from nas_gym.tables.headers import Role, role_by_name, words_of


class Ending(IntEnum):
    """How a run ended. Where columns disagree, the later one of these holds."""

    UNSAID = 0
    FINISHED = 1
    STOPPED = 2  # By something else than its architecture, for all we know.
    FAILED = 3


_FINISHED = re.compile(
    r"complete|completed|finish|finished|success|succeeded|successful|ok|done|scored|over limit"
    r"|converged"
)
_ENDED_AS_PLANNED = re.compile(
    r"(reached )?max (epoch|step|iter|iteration)s?( reached)?|early stop(ping)?|patience|plateau"
)
_FAILED = re.compile(
    r"\bfail|(?<!squared )(?<!absolute )errors?\b|exception|traceback|\bdiverge(d|nce)?\b|explod"
    r"|segfault|out of memory|\b(oom|nans?|err)\b"
)
_STOPPED = re.compile(
    r"\b(pruned|crash|killed|preempt|running|stopped|cancel|timed? ?out|abort|abandon|interrupt"
    r"|incomplete|unfinished)"
)
_REASON = re.compile(r"(stop|end|exit|finish|halt|termin)[a-z]* (reason|cause|by)|termination$")
_CODE = re.compile(r"rc|ret|(ret|return|exit) ?(code|status|value|val)|exit|errno")
_YES = {"true", "yes", "y", "t", "1"}
_NO = {"false", "no", "n", "f", "0"}
_NOTHING = _NO | {"blank", "none", "null", "na", "n a"}
# The words of a flag's name that do not say what it flags.
_FILLERS = {"is", "has", "was", "did", "had", "hit", "got", "run", "trial", "job", "flag", "train"}
_FILLERS |= {"training", "loss", "cuda", "gpu", "user", "attrs", "metrics", "tags", "summary"}
_FILLERS |= {"msg", "message", "reason", "type", "code", "info", "text"}


def _words(text: str) -> str:
    """Return a status as words in lower case, without a class before it, as in TrialState.FAIL."""
    status = spelt(text).rpartition("state.")[2].rpartition("status.")[2].removesuffix(".0")
    return " ".join(re.findall(r"^-\d+$|[^\W_]+", status)) or "blank"


def _trouble_in(words: str) -> Ending | None:
    if _FAILED.search(words):
        return Ending.FAILED
    return Ending.STOPPED if _STOPPED.search(words) else None


def _subject(name: str) -> str:
    return " ".join(word for word in words_of(name) if word not in _FILLERS)


def _flagged(name: str) -> Ending | None:
    """Return what a true value means in a column such as `diverged` or `is_finished`."""
    subject = _subject(name)
    if _FINISHED.fullmatch(subject) or subject == "valid":
        return Ending.FINISHED
    if _FINISHED.fullmatch(subject.removeprefix("not ")):
        return Ending.STOPPED
    is_one_term = " " not in subject or subject in ("early stopped", "timed out", "out of memory")
    return _trouble_in(subject) if is_one_term else None


def _is_code(name: str) -> bool:
    return _CODE.fullmatch(" ".join(words_of(name))) is not None


def _is_reason(name: str) -> bool:
    return _REASON.search(" ".join(words_of(name))) is not None


def _is_fraction(text: str) -> bool:
    return re.fullmatch(r"\s*[-+]?\d*([.,]\d*[1-9]\d*(e[-+]?\d+)?|e-\d+)\s*", text) is not None


def _share_of_nothing(texts: Sequence[str], codes: Array) -> float:
    """Return the share of rows that are blank, 0 or the like."""
    return float(np.array([_words(text) in _NOTHING for text in texts])[codes].mean())


def holds_statuses(name: str, column: Column) -> bool:
    """Say whether a column is surely a status, though it is not called one."""
    texts = column.first_distinct(50)
    if any(map(_is_fraction, texts)):
        return False
    said = set(map(_words, texts))
    flagged = _flagged(name)
    if flagged and said <= _YES | _NOTHING:
        return True
    if all(words.lstrip("-").isdigit() or words == "blank" for words in said):
        return _is_code(name) and "0" in said and _share_of_nothing(*column.distinct()) >= 0.5
    has_trouble = any(map(_trouble_in, said))
    if _is_reason(name) or (has_trouble and any(map(_FINISHED.fullmatch, said))):
        return role_by_name(name) is not Role.NOTE or _is_reason(name)
    # Such as `error`, with a message for each run that had one.
    is_message = flagged is Ending.FAILED and bool(said & _NOTHING)
    return is_message and (has_trouble or "blank" in said)


def sign_of_trouble(name: str, column: Column, rows: Array, is_unknown: bool) -> str | None:
    """Return a value that may mark some of those rows as runs that went wrong.

    The value may say so, or the column's name. Under an unknown name, any flag may.
    """
    is_measured = any(map(_is_fraction, column.first_distinct(50)))
    if is_measured and column.floats is not None:
        return None
    texts, codes = column.distinct(rows)
    said = list(map(_words, texts))
    troubles = [k for k, words in enumerate(said) if words != "nan" and _trouble_in(words)]
    if 0 < len(troubles) < len(texts):
        return texts[troubles[0]]
    if is_measured or len(set(said)) < 2:
        return None
    called = words_of(name)
    is_hinted = _is_code(name) or bool(_trouble_in(" ".join(called)))
    is_hinted |= any(map(_FINISHED.fullmatch, called))
    is_flag = set(said) <= _YES | _NOTHING or (len(set(said)) == 2 and "blank" in said)
    nothing = _share_of_nothing(texts, codes)
    if (is_hinted and nothing > 0) or (is_unknown and (is_flag or nothing >= 0.75)):
        return texts[int(np.bincount(codes).argmin())]
    return None


def ending_of(name: str, text: str, finished: Collection[str]) -> Ending:
    """Return what a status means. A word that is not known, or in `finished`, has not finished."""
    words = _words(text)
    flagged = _flagged(name)
    if flagged and words in _YES:
        return flagged
    if flagged is Ending.FINISHED and words in _NO:
        return Ending.FAILED if "success" in name.casefold() else Ending.STOPPED
    if flagged and flagged is not Ending.FINISHED and words in _NOTHING:
        return Ending.UNSAID
    if words in map(_words, finished) or (_is_code(name) and words == "0"):
        return Ending.FINISHED
    if trouble := _trouble_in(words):
        return trouble
    if _FINISHED.fullmatch(words) or _ENDED_AS_PLANNED.fullmatch(words):
        return Ending.FINISHED
    if flagged and flagged is not Ending.FINISHED:
        return flagged
    if _is_reason(name):
        return Ending.UNSAID if words in _NOTHING else Ending.STOPPED
    # Ray Tune says "terminated" too of a trial that its scheduler stopped.
    is_remark = words == "terminated" or role_by_name(name) is Role.NOTE
    return Ending.UNSAID if is_remark else Ending.STOPPED
