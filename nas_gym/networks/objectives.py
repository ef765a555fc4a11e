"""The `Objective` of a model space: its function, and its known metrics."""

import inspect
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from typing import Any, Protocol

from torch import nn

from nas_gym import checks
from nas_gym.errors import ArgumentError
from nas_gym.goals import parts_of
from nas_gym.networks.blueprint import Blueprint, seeded
from nas_gym.networks.declaring import Builder, Values
from nas_gym.networks.measures import MEASURES
from nas_gym.networks.task import ModelObjective
from nas_gym.networks.weights import Keeper
from nas_gym.objective import Objective, RunningTrial, lacks_value
from nas_gym.trials.results import read_result

KnownFunction = Callable[..., float | None]
Known = str | Iterable[str] | Mapping[str, KnownFunction | Objective]


class Networks(Protocol):
    """What these functions need of a `ModelSpace`."""

    blueprint: Blueprint
    choices: dict[str, Sequence[Any]]

    def builder(self, values: Mapping[str, Any]) -> Builder: ...

    def build(self, values: Mapping[str, Any]) -> nn.Module: ...


class Training:
    """Builds a trial's network, hands it to the user's function, and keeps its weights."""

    def __init__(
        self, space: Networks, train: Callable[..., Any], others: Iterable[str], minimise: bool
    ) -> None:
        self._space = space
        self._train = train
        self._minimise = minimise
        self.__name__ = getattr(train, "__name__", "train")
        names = [*space.choices, *others]
        try:
            signature = inspect.signature(train)
            further = list(signature.parameters.values())[1:]
            takes_all = any(each.kind is each.VAR_KEYWORD for each in further)
            wanted = {*others, *(each.name for each in further)}
            self._parameters = [name for name in names if takes_all or name in wanted]
            ours = [name for name in ("seed", "trial") if name not in names]
            self._parameters += [name for name in ours if lacks_value(signature, name)]
            signature.bind(None, **dict.fromkeys(self._parameters))
        except TypeError:
            accepted = f"a function with the parameters {', '.join(['model', *others])}"
            checks.refuse("train", accepted, train)

    def made_of(self) -> dict[str, object]:
        """Return the user's own parts, for a run's fingerprint."""
        return {"network": self._space.blueprint.network, "train": self._train}

    def __call__(self, /, trial: RunningTrial, **values: Any) -> Any:
        model = self._space.build(values)
        keeper = Keeper(model, self._space.blueprint, trial, self._minimise)
        has_reported = False

        def report(result: Any) -> bool:
            nonlocal has_reported
            has_reported = True
            keeper.keep(read_result(result).score)
            return trial.report(result)

        yields = inspect.isgeneratorfunction(self._train)
        own_trial = trial.reporting_to(None if yields else report)
        offered = {"seed": trial.seed, "trial": own_trial} | values
        returned = self._train(model, **{name: offered[name] for name in self._parameters})
        if isinstance(returned, Iterator):
            return _keeping_each(returned, keeper)
        if not has_reported:
            keeper.keep(read_result(returned).score)
        return returned


def _keeping_each(results: Iterator[Any], keeper: Keeper) -> Generator[Any, None, Any]:
    try:
        while True:
            result = next(results)
            keeper.keep(read_result(result).score)
            yield result
    except StopIteration as end:
        return end.value
    finally:
        if isinstance(results, Generator):
            results.close()


class _Measure:
    """A known metric, which depends on the network's choices alone."""

    def __init__(self, space: Networks, measure: Callable[[Blueprint, Builder], float]) -> None:
        self._space = space
        self._measure = measure
        self.takes_choices = list(space.choices)

    def made_of(self) -> dict[str, object]:
        return {"example": self._space.blueprint.shapes}

    def __call__(self, /, **values: Any) -> float | None:
        return self._measure(self._space.blueprint, self._space.builder(values))


class _UsersMeasure:
    """A known metric that is the user's function of an untrained network."""

    def __init__(self, space: Networks, function: KnownFunction) -> None:
        self._space = space
        self._function = function
        self.takes_choices = list(space.choices)

    def made_of(self) -> dict[str, object]:
        return {"function": self._function}

    def __call__(self, /, **values: Any) -> float | None:
        with seeded():
            return self._function(self._space.build(values))


def known_functions(space: Networks, known: Known) -> tuple[dict[str, KnownFunction], list[str]]:
    """Return every function that a search may know, and the names of those that it does."""
    functions: dict[str, KnownFunction] = {k: _Measure(space, f) for k, f in MEASURES.items()}
    if not isinstance(known, Mapping):
        names = parts_of("known", known if isinstance(known, str) else list(known))
        return functions, [checks.one_of("each name in known", name, MEASURES) for name in names]
    for name, function in known.items():
        if isinstance(function, Objective):
            if not isinstance(function, ModelObjective) or not function.shares_weights:
                raise ArgumentError(f"known[{name!r}] needs training: only a supernet's does not")
            functions[name] = _SharedScore(space, function.function)
        elif _takes_a_model(function) and "model" not in space.choices:
            functions[name] = _UsersMeasure(space, function)
        else:
            functions[name] = function
    return functions, list(known)


class _SharedScore(_UsersMeasure):
    """A known metric that is a supernet's score."""

    def __call__(self, /, **values: Values) -> float | None:
        with seeded():
            return read_result(self._function(**values)).score


def _takes_a_model(function: object) -> bool:
    return callable(function) and list(inspect.signature(function).parameters) == ["model"]
