"""The options of a run, each with its type and its default. `compare` says what they mean."""

import functools
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Annotated, Any, ParamSpec, TypedDict, TypeVar, Unpack, get_args, get_type_hints

from nas_benchmarks.runs.plan import Compute
from nas_benchmarks.runs.results import Folder
from nas_benchmarks.study.arms import Wrapper
from nas_gym.search.rules import checked_budget

P = ParamSpec("P")
R = TypeVar("R")


class RunOptions(TypedDict, total=False):
    """The options of any run, even of an experiment. Each is `Annotated[type, default]`."""

    env_kwargs: Annotated[Mapping[str, Any] | None, None]
    queries: Annotated[int | None, None]
    proposals: Annotated[int | None, None]
    cost: Annotated[float | None, None]
    minutes: Annotated[float | None, None]
    workers: Annotated[int | None, None]
    parallel: Annotated[int | None, 1]
    ray: Annotated[str | None, None]
    cpus: Annotated[float | None, None]
    gpus: Annotated[float, 0]
    out: Annotated[Folder | None, None]
    progress: Annotated[bool, False]


class Options(RunOptions, total=False):
    """The options of a run whose agents the user chooses."""

    wrappers: Annotated[Sequence[Wrapper | str], ()]
    start: Annotated[Sequence[Mapping[str, Any]], ()]
    past: Annotated[Sequence[Folder], ()]
    past_values: Annotated[Mapping[str, Any] | None, None]
    patience: Annotated[int, 2000]
    keep: Annotated[str, "improvements"]
    simulate: Annotated[int | None, None]
    same_scores: Annotated[bool, False]
    keep_folders: Annotated[str, "all"]
    verbose: Annotated[bool, False]


class StudyOptions(Options, total=False):
    """The options of such a run on several seeds."""

    seeds: Annotated[int | Iterable[int], 20]


def takes_options(**own_defaults: Unpack[Options]) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Decorate a function that ends in `**options: Unpack[...]`, so that it gets every option.

    Its signature then lists the options with their defaults, and any other keyword is refused.
    """

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        signature = inspect.signature(function)
        *parameters, options = signature.parameters.values()
        (declared,) = get_args(options.annotation)
        defaults = {}
        for name, hint in get_type_hints(declared, include_extras=True).items():
            kind, default = get_args(hint)
            defaults[name] = own_defaults.get(name, default)
            keyword = inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=kind)
            parameters.append(keyword.replace(default=defaults[name]))
        signature = signature.replace(parameters=parameters)

        @functools.wraps(function)
        def call(*positional: P.args, **given: P.kwargs) -> R:
            for name in given:
                if name not in signature.parameters:
                    raise TypeError(
                        f"{function.__name__}() got an unexpected keyword argument {name!r}"
                    )
            for name, default in defaults.items():
                given.setdefault(name, default)
            return function(*positional, **given)

        vars(call)["__signature__"] = signature
        return call

    return decorate


def budget_of(options: RunOptions) -> dict[str, float]:
    """Return the limits that are set, each checked."""
    return checked_budget(
        proposals=options["proposals"],
        queries=options["queries"],
        cost=options["cost"],
        minutes=options["minutes"],
    )


def compute_of(options: RunOptions) -> Compute:
    """Return where the run's searches and trials go."""
    return Compute(
        options["workers"], options["parallel"], options["ray"], options["cpus"], options["gpus"]
    )
