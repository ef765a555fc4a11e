"""A space of networks, which is found from the function that builds them."""

import copy
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from typing import Any, Self

import numpy as np
from torch import nn

from nas_gym import checks
from nas_gym.averaging import PAST_REPEATS
from nas_gym.choices import Choices, Conditions, UserFunction, alternatives_of, checked_choices
from nas_gym.errors import ArgumentError, DataError
from nas_gym.networks.blueprint import Blueprint, seeded
from nas_gym.networks.declaring import Builder, MakeModule, Values, refuse_hidden
from nas_gym.networks.discovery import Found, discover, drawn, fixing
from nas_gym.networks.measures import MEASURES
from nas_gym.networks.objectives import Known, Training, known_functions
from nas_gym.networks.supernet import Supernet
from nas_gym.networks.task import ModelObjective
from nas_gym.networks.weights import saved_in
from nas_gym.objective import REPEAT_FOLDER, Objective
from nas_gym.protocol import SCORED_WITH
from nas_gym.ranges import Ordered
from nas_gym.search.record import Record
from nas_gym.stored_values import storable

_ATTEMPTS = 10_000  # At a draw that is allowed.


class ModelSpace:
    """The networks that a function can build with `value`, `choice` and `repeat`.

    The function is called with every option, and each network is run on the example, so that a
    fault shows before any training.

    Args:
        network: A function without arguments, or a class, that gives a `torch.nn.Module`.
        example: An input, or a tuple of them. `flops` and `latency` are those of one call on it.
        allowed: A function of the values. What it rejects is never tried or trained.

    Attributes:
        choices: The options of each choice.
        conditions: For each choice that is not always there, the values under which it is.
    """

    cell: str | None = None

    def __init__(
        self, network: MakeModule, example: object, *, allowed: Callable[..., object] | None = None
    ) -> None:
        self.blueprint = Blueprint(network, example)
        self._allowed = allowed
        found = self._discover()
        self.blueprint.outside.stop_looking()
        self.declared = found.choices
        self._take(found)

    def _discover(self) -> Found:
        return discover(self.blueprint, self._allowed)

    def _take(self, found: Found) -> None:
        self.found = found
        self.choices = found.choices
        self.conditions = found.conditions
        self._rules = Choices(found.choices, found.conditions, self._allowed)

    def __repr__(self) -> str:
        return f"<ModelSpace of {len(self.choices)} choices>"

    def made_of(self) -> dict[str, object]:
        """Return the user's own parts, for a run's fingerprint."""
        return {"network": self.blueprint.network}

    def fixing(self, fixed: Mapping[str, Any]) -> Self:
        """Return the space in which those choices have only that value."""
        checks.known_keys("this space", fixed, self.choices)
        space = copy.copy(self)
        space._take(fixing(self.found, {k: self._option(k, value) for k, value in fixed.items()}))
        return space

    def _option(self, name: str, value: object) -> Any:
        """A record from a file has the name of a value that JSON cannot hold."""
        options = self.choices[name]
        if isinstance(options, Ordered):
            if options.holds(plain := checks.plain(value)):
                return plain
        elif value in options:
            return next((o for o in options if o == value and type(o) is type(value)), value)
        elif value in (names := storable(options)):
            return options[names.index(value)]
        checks.refuse(name, f"one of {options!r:.200}", value)

    def active_values(self, values: Mapping[str, Any]) -> Values:
        """Return the values of the choices that have an effect. Other names are ignored."""
        if not isinstance(values, Mapping):
            checks.refuse("values", "a dictionary, such as record.values", values)
        given = {name: values[name] for name in self.choices if name in values}
        given |= {k: self._option(k, value) for k, value in given.items() if value is not None}
        inactive = self._rules.inactive(self._rules.indices_of(given))
        return {
            name: given[name] for name, off in zip(self.choices, inactive, strict=True) if not off
        }

    def is_allowed(self, values: Mapping[str, Any]) -> bool:
        """Say whether the function `allowed` accepts those values."""
        if self._allowed is None:
            return True
        allowed = UserFunction("allowed", self._allowed, self._rules.names, bool)
        return allowed(dict.fromkeys(self.choices) | self.active_values(values))

    def sample(self, seed: int) -> Values:
        """Return the values of a random network. An inactive choice is left out.

        Args:
            seed: The same seed gives the same values.
        """
        generator = np.random.default_rng(checks.integer("seed", seed, 0, checks.MAX_SEED))
        for _ in range(_ATTEMPTS):
            if self.is_allowed(values := self._draw(generator)):
                return self.active_values(values)
        raise ArgumentError(f"the function `allowed` rejects {_ATTEMPTS:,} random networks")

    def _draw(self, generator: np.random.Generator) -> Values:
        return drawn(self.choices, generator)

    def builder(self, values: Mapping[str, Any]) -> Builder:
        return Builder(self.active_values(values), self.declared)

    def build(self, values: Mapping[str, Any], seed: int | None = None) -> nn.Module:
        """Return an untrained network, as a plain module with nothing of nas-gym's in it.

        Args:
            values: A value for each active choice, such as `record.values`.
            seed: The first weights follow from it, or else from PyTorch's global generator.
        """
        builder = self.builder(values)
        if seed is not None:
            checks.integer("seed", seed, 0, 2**32 - 1)
        with nullcontext() if seed is None else seeded(seed):
            model = self.blueprint.real(builder)
        for name in builder.values.keys() - {use.name for use in builder.uses}:
            refuse_hidden(name, builder.values.items())
        return self.plain(model)

    def plain(self, model: nn.Module) -> nn.Module:
        """Return the network without any class of nas-gym's. The user's own has none."""
        return model

    def measure(self, name: str, values: Mapping[str, Any]) -> float:
        """Return a metric of an untrained network.

        Args:
            name: "parameters", "flops", "latency", "synflow" or "naswot".
            values: A value for each active choice.
        """
        return MEASURES[checks.one_of("name", name, MEASURES)](self.blueprint, self.builder(values))

    def objective(
        self,
        train: Callable[..., Any],
        choices: Mapping[str, Iterable[Any]] | None = None,
        **arguments: Any,
    ) -> Objective:
        """Return the task of finding the best network, and the best way to train it.

        Args:
            train: An `Objective`'s function, whose first parameter is a new network. It may also
                take any of the network's choices by name.
            choices: Further choices for `train`, such as a learning rate.
            **arguments: Those of `Objective`. `known` may also name "synflow" or "naswot", or hold
                a function of `model`, or a supernet's objective.
        """
        others = checked_choices(choices) if choices else {}
        for name in others.keys() & self.choices.keys():
            raise ArgumentError(f"the network has a choice {name!r} too: give one another name")
        if "trial" in self.choices | others:
            raise ArgumentError("no choice may be named 'trial', which is the running trial's name")
        if inspect.isgeneratorfunction(train) and arguments.get("epochs") is None:
            raise ArgumentError("train is a generator: say how often it yields, as epochs=N")
        training = Training(self, train, others, bool(arguments.get("minimise")))
        return self.objective_of(training, others, **arguments)

    def objective_of(
        self,
        function: Callable[..., Any],
        others: Mapping[str, Sequence[Any]],
        known: Known | None = None,
        conditions: Conditions | None = None,
        allowed: Callable[..., object] | None = None,
        **arguments: Any,
    ) -> ModelObjective:
        """Return an objective with the network's choices and rules, and then those others."""
        for name in alternatives_of(conditions or {}).keys() & self.choices.keys():
            raise ArgumentError(f"only the network itself can put a condition on its {name!r}")
        choices = {**self.choices, **others}
        if allowed and self._allowed:
            allowed = _both(self.is_allowed, UserFunction("allowed", allowed, list(choices), bool))
        elif self._allowed:
            allowed = self.is_allowed
        functions, always_known = known_functions(self, known or {})
        objective = ModelObjective(
            choices,
            function,
            conditions={**self.conditions, **(conditions or {})},
            allowed=allowed,
            known=functions,
            **arguments,
        )
        objective.always_known = always_known
        objective.cell = self.cell
        return objective

    def load(
        self, record: Record, index: int | None = None, repeat: int | None = None
    ) -> nn.Module:
        """Return a search's winner with the weights that earned its score, in evaluation mode.

        Args:
            record: The search's record.
            index: Another entry of its history, such as one of `record.front()`.
            repeat: If each score is the mean of several trainings, which of them, from 0.
        """
        if not isinstance(record, Record):
            checks.refuse("record", 'one search\'s, such as results.records["bayes"][0]', record)
        if SCORED_WITH in record.protocol:
            raise ArgumentError(
                "these scores are a supernet's, and no network has been trained alone. Search "
                "again with start=supernet.best(record, 5), and load that search's winner"
            )
        if index is not None:
            last = len(record.history["score"]) - 1
            record = record.select(np.array([checks.integer("index", index, 0, last)]))
        if record.values is None or record.score is None:
            raise ArgumentError("there is no winner: no trial has a score within the limits")
        folder = record.folder
        repeats = record.protocol.get("repeats", 1)
        if repeats > 1:
            name = f"repeat, since each score is the mean of {repeats} trainings,"
            number = checks.integer(name, repeat, 0, repeats - 1)
            folder = folder and folder / REPEAT_FOLDER.format(number)
        # A mean over past runs has the files of the first of its results.
        averaged = record.note_of_winner(PAST_REPEATS)
        score = averaged[0]["score"] if averaged else record.score
        saved = saved_in(folder, None if repeats > 1 else score) if folder else None
        if saved is None:
            raise DataError(
                f"the weights that scored {record.score:.6g} are gone from the trial's folder. To "
                "train them again, search with the same seed and start=[record.values]"
            )
        model = self.build(record.values, seed=saved.seed)
        saved.load_into(model, self.blueprint)
        return model.eval()

    def supernet(self, **fixed: Any) -> Supernet:
        """Return a module that holds every option of every `choice` and `repeat`.

        Args:
            **fixed: A value for each choice that cannot share weights, as no `value` can.
        """
        return Supernet(self.fixing(fixed))


def _both(*rules: Callable[[Values], bool]) -> Callable[[Values], bool]:
    return lambda values, /: all(rule(values) for rule in rules)
