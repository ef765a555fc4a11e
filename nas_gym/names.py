"""Names of the form "module:name", by which tasks, agents and wrappers are stored and loaded."""

import pkgutil
import sys
from typing import Any

from nas_gym.errors import ArgumentError

# Stored specs, plans and records name these classes by where they used to be.
_MOVED = {
    "nas_gym.tasks.generated:GeneratedTask": "nas_gym.generated.task:GeneratedTask",
    "nas_gym.tasks.objective:ObjectiveTask": "nas_gym.trials.objective_task:ObjectiveTask",
    "nas_gym.tasks.table:TableTask": "nas_gym.tables.task:TableTask",
}


def load(kind: str, name: str) -> Any:
    """Import what the name stands for. `kind`, such as "task", is for the error message."""
    try:
        return pkgutil.resolve_name(_MOVED.get(name, name))
    except Exception as error:  # A user's module may raise anything as it loads.
        cause = f"{type(error).__name__}: {error}"
        raise ArgumentError(f"cannot load the {kind} {name}: {cause}") from error


def import_name(item: Any) -> str:
    """Return the name of a class or a function."""
    return f"{item.__module__}:{item.__qualname__}"


def name_in(module: str, item: object) -> str | None:
    """Return the name under which a module holds the item. The main script has no such names."""
    if module != "__main__" and module in sys.modules:
        for name, value in list(vars(sys.modules[module]).items()):
            if value is item:
                return f"{module}:{name}"
    return None
