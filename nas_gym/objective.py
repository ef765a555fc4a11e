"""A user's own named choices and scoring function."""

import hashlib
import inspect
import math
import reprlib
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any

from gymnasium.envs.registration import EnvSpec

from nas_gym import checks
from nas_gym.choices import MAX_CHOICES as MAX_CHOICES
from nas_gym.choices import MAX_VALUES as MAX_VALUES
from nas_gym.choices import checked_choices
from nas_gym.outcome import Outcome, Trial


class Objective:
    """A task whose score is `function(**values)`, with one value of each of the `choices`.

    The function returns a number, or a dictionary with "score" and perhaps "test" and "cost". If it
    has a parameter `seed`, it gets one that depends only on the search's seed and the values.
    In a worker process, a call that outlasts `time_limit` seconds is killed and counts as failed.
    """

    def __init__(
        self,
        choices: Mapping[str, Iterable[Any]],
        function: Callable[..., Any],
        *,
        minimise: bool = False,
        time_limit: float | None = None,
    ) -> None:
        self.choices = checked_choices(choices)
        self.minimise = checks.flag("minimise", minimise)
        self.time_limit = None if time_limit is None else checks.positive("time_limit", time_limit)
        self.function = function
        try:
            signature = inspect.signature(function)
            self._seeded = "seed" in signature.parameters and "seed" not in self.choices
            signature.bind(**dict.fromkeys([*self.choices, *["seed"] * self._seeded]))
        except TypeError:
            accepted = f"a function with the parameters {', '.join(self.choices)}"
            checks.refuse("function", accepted, function)
        self._module = sys._getframe(1).f_globals.get("__name__", "")

    @property
    def spec(self) -> EnvSpec:
        """For `gymnasium.make` and `gymnasium.make_vec`, in place of an environment's id."""
        return objective_spec(self.import_name() or self)

    def import_name(self) -> str | None:
        """As "my_module:my_task", if a module other than the main script holds it."""
        if self._module != "__main__" and (module := sys.modules.get(self._module)):
            for name, value in list(vars(module).items()):
                if value is self:
                    return f"{self._module}:{name}"
        return None

    def code_checksum(self) -> str | None:
        with suppress(OSError, TypeError):
            return hashlib.sha256(inspect.getsource(self.function).encode()).hexdigest()[:16]
        return None

    def __deepcopy__(self, _: object) -> "Objective":
        return self  # Gymnasium copies a spec's arguments, and the function may hold a data set.

    def __call__(self, trial: Trial) -> Outcome:
        pairs = zip(self.choices.items(), trial.choices, strict=True)
        values = {name: listed[k] for (name, listed), k in pairs}
        result = self.function(**values, **({"seed": trial.seed} if self._seeded else {}))
        parts = dict(result) if isinstance(result, Mapping) else {"score": result}
        with suppress(TypeError, ValueError, RuntimeError):
            if "score" in parts and not any(isinstance(part, str) for part in parts.values()):
                outcome = Outcome(**{key: float(part) for key, part in parts.items()})  # type: ignore[arg-type]
                finite = math.isfinite(outcome.score) and 0 <= outcome.cost < math.inf
                if finite and parts.keys() <= {"score", "test", "cost"}:
                    return outcome
        return Outcome(
            fault=f"the objective returned {reprlib.repr(result)}, not a finite number or a "
            "dictionary of score, test and cost"
        )


def objective_spec(objective: "str | Objective") -> EnvSpec:
    return EnvSpec(
        "Objective-v0",
        entry_point="nas_gym.env:NASEnv",
        vector_entry_point="nas_gym.vector_env:NASVectorEnv",
        kwargs={"task": "objective", "reduction": "bandit", "objective": objective},
    )
