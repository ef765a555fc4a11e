"""Errors and warnings about what the user can put right. Commands print them with no traceback."""

import warnings
from importlib.util import find_spec


class NASGymError(Exception):
    """The base of every error that nas-gym raises on purpose."""


class ArgumentError(NASGymError, ValueError):
    """An argument, setting or action is not one of those accepted."""


class DataError(NASGymError):
    """A file is missing, damaged or of the wrong kind, or could not be downloaded."""


class TrialError(NASGymError):
    """So many trials failed that the search gave up."""


class NASGymWarning(UserWarning):
    """Something is probably not as the user meant it, though the work can go on."""


def warn(message: str) -> None:
    warnings.warn(message, NASGymWarning, stacklevel=2)


class MissingExtraError(NASGymError, ImportError):
    """A feature needs an optional dependency that is not installed."""

    def __init__(self, message: str = "", *, extra: str | None = None) -> None:
        if extra:
            message += (
                f" needs the {extra} extra: in the nas-gym folder, run pip install '.[{extra}]'"
            )
        super().__init__(message)


def require_extra(feature: str, extra: str, *modules: str) -> None:
    if not all(map(find_spec, modules)):
        raise MissingExtraError(feature, extra=extra)
