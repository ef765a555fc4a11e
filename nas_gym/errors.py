"""Errors that the user can put right. The command line prints them without a traceback."""

from importlib.util import find_spec


class NASGymError(Exception):
    """Base of the errors below."""


class ArgumentError(NASGymError, ValueError):
    """An argument, setting or action is not one of those accepted."""


class DataError(NASGymError):
    """A file is missing, damaged or of the wrong kind, or could not be downloaded."""


class TrialError(NASGymError):
    """So many trials failed that the search gave up."""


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
