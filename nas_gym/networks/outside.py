"""Modules that a network's function uses and did not make, such as a pretrained backbone."""

import copy
import gc
from collections.abc import Callable
from typing import Any, NamedTuple

from torch import nn
from torch.nn.parameter import is_lazy

from nas_gym.networks.declaring import DeclarationError
from nas_gym.networks.packing import pack_recurrent_weights


class _State(NamedTuple):
    """A module's own attributes, with a copy of each of PyTorch's registers among them."""

    module: nn.Module
    attributes: dict[str, Any]
    trainable: list[bool]
    versions: list[int]  # PyTorch counts the changes that are made to a tensor in place.

    @classmethod
    def of(cls, module: nn.Module) -> "_State":
        weights = _own_weights(module)
        trainable = [weight.requires_grad for weight in weights]
        return cls(module, _copied(vars(module)), trainable, [w._version for w in weights])

    def restore(self) -> bool:
        """Undo what can be undone, and say whether the weights still have their values."""
        vars(self.module).clear()
        vars(self.module).update(_copied(self.attributes))
        weights = _own_weights(self.module)
        for weight, trainable in zip(weights, self.trainable, strict=True):
            weight.requires_grad = trainable
        return [weight._version for weight in weights] == self.versions


def _own_weights(module: nn.Module) -> list[nn.Parameter]:
    weights = vars(module).get("_parameters", {}).values()
    return [w for w in weights if w is not None and not is_lazy(w) and not w.is_inference()]


def _copied(attributes: dict[str, Any]) -> dict[str, Any]:
    return {
        name: value.copy() if name.startswith("_") and isinstance(value, dict | set) else value
        for name, value in attributes.items()
    }


class Outside:
    """Gives each network its own copy of such modules, and undoes what the function did to them.

    So a function may freeze a backbone, or replace its head, for some values and not for others.

    Attributes:
        is_used: Whether any network has had one so far.
    """

    def __init__(self) -> None:
        self.is_used = False
        self._unused: dict[int, _State] | None = None  # Every module that was there at the start.
        self._used: list[nn.Module] = []

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process has other modules, and must look for them if there are any."""
        return Outside, (), {"is_used": self.is_used, "_unused": None if self.is_used else {}}

    def stop_looking(self) -> None:
        """Forget the modules that no network has had."""
        self._unused = {}

    def apart(self, build: Callable[[], nn.Module], shared: object = None) -> nn.Module:
        """Return what `build` gives, or a copy of that. `shared` is never copied."""
        if self._unused is None:
            self._unused = {id(module): _State.of(module) for module in _living_modules()}
        states = [_State.of(module) for module in self._used]
        try:
            model = build()
            found = [self._unused.pop(id(m)) for m in model.modules() if id(m) in self._unused]
            states += found
            self._used += [state.module for state in found]
            self.is_used |= bool(found)
            if self.is_used:
                model = copy.deepcopy(model, {id(shared): shared})
                pack_recurrent_weights(model)
        finally:
            intact = [state.restore() for state in states]
        if not all(intact):
            raise DeclarationError(
                "the network's function changes the weights of a module that it did not make. "
                "Begin the function with copy.deepcopy of that module"
            )
        return model


def _living_modules() -> list[nn.Module]:
    objects = gc.get_objects()
    kinds = {kind for kind in set(map(type, objects)) if issubclass(kind, nn.Module)}
    return [each for each in objects if type(each) in kinds]
