"""A user's own named choices and scoring function, and the `trial` that the function gets."""

import copy
import hashlib
import inspect
import math
import sys
import tokenize
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from types import FrameType
from typing import Any

from gymnasium.envs.registration import EnvSpec

from nas_gym import checks
from nas_gym.choices import Choices, Conditions, UserFunction, checked_choices
from nas_gym.errors import ArgumentError
from nas_gym.names import name_in
from nas_gym.outcome import TIMES
from nas_gym.ranges import MAX_VALUES, Ordered

ENTRY_POINTS: dict[str, Any] = {
    "entry_point": "nas_gym.env:NASEnv",
    "vector_entry_point": "nas_gym.vector_env:NASVectorEnv",
}
REPEAT_FOLDER = "repeat-{}"  # Within a trial's folder, by the number of each call.


class Objective:
    """A task whose score is `function(**values)`, with one value of each of the `choices`.

        Objective({"width": Int(8, 512, log=True), "norm": [True, False]}, train)

    Args:
        choices: For each name, a list of values, an `Int` or a `Float`.
        function: Returns a number, or a dictionary with "score", and perhaps "test", "cost" and
            metrics of any other names. A parameter `trial` gets a `RunningTrial`, and a parameter
            `seed` gets the trial's seed, unless the parameter has a value of its own.
        minimise: Whether lower scores are better.
        time_limit: A call or an epoch that takes more seconds fails. In a worker, it is killed.
        conditions: Like `{"momentum": {"optimizer": ["sgd"]}}`, where a list of such
            dictionaries means "or". An inactive choice is None.
        allowed: A function of the values. What it rejects is invalid, and costs nothing.
        epochs: If given, `function` yields a result after each epoch, or calls `trial.report`.
        worst: A score that no good trial falls below. A failed trial earns that score's reward.
        known: Metrics that need no training, each as a function of the values, as `allowed` is.
        repeats: For a noisy function: a trial calls it this often, each time with another seed and
            folder. Its score and metrics are their means, and its cost is their sum.
    """

    def __init__(
        self,
        choices: Mapping[str, Iterable[Any]],
        function: Callable[..., Any],
        *,
        minimise: bool = False,
        time_limit: float | None = None,
        conditions: Conditions | None = None,
        allowed: Callable[..., object] | None = None,
        epochs: int | None = None,
        worst: float | None = None,
        known: Mapping[str, Callable[..., float | None]] | None = None,
        repeats: int = 1,
    ) -> None:
        self.choices = checked_choices(choices)
        self.minimise = checks.flag("minimise", minimise)
        self.time_limit = None if time_limit is None else checks.positive("time_limit", time_limit)
        self.epochs = None if epochs is None else checks.integer("epochs", epochs, 1, MAX_VALUES)
        self.worst = None if worst is None else checks.number("worst", worst, -1e300, 1e300)
        self.repeats = checks.integer("repeats", repeats, 1, 10_000)
        if self.repeats > 1 and self.epochs:
            raise ArgumentError(
                "repeats and epochs cannot be combined, since a process holds one paused training "
                "at a time. Train several models in the function, and yield their mean"
            )
        self.function = function
        self.conditions = conditions
        self.allowed = allowed
        self.rules = Choices(self.choices, conditions, allowed)
        known = known or {}
        if not isinstance(known, Mapping) or known.keys() & {"score", "test", "cost", *TIMES}:
            checks.refuse("known", "functions by name, for metrics that need no training", known)
        self.known = {checks.text("each name in known", k): v for k, v in known.items()}
        self.known_functions()  # This checks their parameters.
        try:
            signature = inspect.signature(function)
            self.seeded = lacks_value(signature, "seed") and "seed" not in self.choices
            self.takes_trial = lacks_value(signature, "trial") and "trial" not in self.choices
            ours = [name for name in ("seed", "trial") if lacks_value(signature, name)]
            signature.bind(**dict.fromkeys([*self.choices, *ours]))
        except TypeError:
            accepted = f"a function with the parameters {', '.join(self.choices)}"
            checks.refuse("function", accepted, function)
        has_own_seed = "seed" in signature.parameters and "seed" not in self.choices
        if self.repeats > 1 and has_own_seed and not (self.seeded or self.takes_trial):
            raise ArgumentError(
                "every repeat would have the same seed, since the function has a default for it. "
                "Write seed=None, or take the parameter trial and use trial.seed"
            )
        if inspect.isgeneratorfunction(function) and epochs is None:
            raise ArgumentError("the function is a generator: say how often it yields, as epochs=N")
        self._module = _calling_module()

    def __repr__(self) -> str:
        name = getattr(self.function, "__name__", type(self.function).__name__)
        return f"<Objective {name} of {len(self.choices)} choices>"

    @property
    def title(self) -> str:
        """Its name in reports: the one that imports it, or else its function's."""
        return self.import_name() or str(getattr(self.function, "__name__", "objective"))

    @property
    def task_name(self) -> str:
        """The name of the class of task that searches it."""
        return "objective"

    @property
    def spec(self) -> EnvSpec:
        """For `gymnasium.make` and `gymnasium.make_vec`, in place of an environment's id."""
        task = {"task": self.task_name, "objective": self.import_name() or self}
        return EnvSpec("Objective-v0", **ENTRY_POINTS, kwargs={**task, "reduction": "bandit"})

    def import_name(self) -> str | None:
        """Return "my_module:my_task", if a module other than the main script holds it."""
        return name_in(self._module, self)

    def code_checksum(self) -> str | None:
        """Return a checksum of the function's source, by which a run can tell an edit."""
        with suppress(OSError, TypeError, SyntaxError, tokenize.TokenError):
            return hashlib.sha256(inspect.getsource(self.function).encode()).hexdigest()[:16]
        return None

    def known_functions(self) -> dict[str, UserFunction[float]]:
        """Return the `known` functions, with nothing remembered yet. A missing value is NaN."""
        return {
            name: UserFunction(f"known[{name!r}]", function, self.rules.names, _number_or_nan)
            for name, function in self.known.items()
        }

    def including(self, values: Mapping[str, Iterable[Any]]) -> "Objective":
        """Return a copy whose ranges list each of those values that lies within them."""
        wider = copy.copy(self)
        wider.choices = {
            name: listed.including(filter(listed.holds, values[name]))
            if isinstance(listed, Ordered)
            else listed
            for name, listed in self.choices.items()
        }
        wider.rules = Choices(wider.choices, self.conditions, self.allowed)
        return wider

    def __deepcopy__(self, _: object) -> "Objective":
        return self  # Gymnasium copies a spec's arguments, and the function may hold a data set.


def _calling_module() -> str:
    """Return the name of the nearest module on the stack that is not one of this package's."""
    frames = traceback.walk_stack(sys._getframe())
    names = (frame.f_globals.get("__name__", "") for frame, _ in frames)
    return next((name for name in names if not name.startswith("nas_gym.")), "")


def _number_or_nan(value: Any) -> float:
    return math.nan if value is None else float(value)


def lacks_value(signature: inspect.Signature, name: str) -> bool:
    """Say whether there is a parameter of that name, with no default other than None."""
    parameter = signature.parameters.get(name)
    return parameter is not None and (
        parameter.default is None or parameter.default is parameter.empty
    )


class RunningTrial:
    """The trial that an objective's function is running.

    Attributes:
        seed: It depends only on the search's seed and the trial's values.
    """

    def __init__(
        self,
        seed: int,
        folder: str,
        report: Callable[[Any], bool] | None = None,
        epochs: Callable[[FrameType, Sequence[object]], Iterator[int]] | None = None,
    ) -> None:
        self.seed = seed
        self._folder = Path(folder)
        self._report = report
        self._epochs = epochs

    def __repr__(self) -> str:
        return f"<RunningTrial with seed {self.seed}>"

    @property
    def folder(self) -> Path:
        """This trial's own place for weights and logs, which is made on first use.

        A trial that runs again, as after a kill, finds there what it left.
        """
        self._folder.mkdir(parents=True, exist_ok=True)
        return self._folder

    def reporting_to(self, report: Callable[[Any], bool] | None) -> "RunningTrial":
        """Return the same trial, for a function whose reports must pass through another."""
        return RunningTrial(self.seed, str(self._folder), report, self._epochs)

    def epochs(self, *objects: object) -> Iterator[int]:
        """Return the numbers, from 0, of the epochs that are left. Each must give one result.

        After each, the objects and the global random states are saved. A trial that is taken up
        later, in any process, has them restored and goes on from there.

        Args:
            *objects: All that changes from one epoch to the next: whatever has a `state_dict`,
                random generators, and a dictionary for anything else, such as the best score.
        """
        if self._epochs is None:
            raise ArgumentError("trial.epochs needs an Objective with epochs=N")
        return self._epochs(sys._getframe(1), objects)

    def report(self, result: Any) -> bool:
        """Give the result of an epoch, and return whether to train another.

        It waits until the agent has decided. After the last epoch it returns False, and a further
        report is refused.

        Args:
            result: A score or a dictionary, as an objective's function would return it.
        """
        if self._report is None:
            raise ArgumentError(
                "trial.report needs an Objective with epochs=N, and a function that does not yield"
            )
        return self._report(result)
