"""A function that builds a network, with an example of the network's input."""

import itertools
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy
from torch.utils._pytree import tree_leaves, tree_map_only

from nas_gym import checks
from nas_gym.networks.declaring import Builder, DeclarationError, MakeModule
from nas_gym.networks.outside import Outside
from nas_gym.trials.isolation import Isolation

_T = TypeVar("_T")
_FEW_WEIGHTS = 2_000_000  # So few run sooner for real than on the meta device.


def seeded(seed: int = 0) -> AbstractContextManager[None]:
    """Within the block, the global generators follow from the seed. Then they are as before."""
    return Isolation(seed).turn()


def tensors_of(model: nn.Module) -> Iterator[Tensor]:
    return itertools.chain(model.parameters(), model.buffers())


class Blueprint:
    """Builds the network for real, or on PyTorch's meta device, where weights take no memory.

    Attributes:
        example: The arguments of one call of the network.
        outside: Keeps each network apart from modules that the function did not make.
    """

    def __init__(self, network: MakeModule, example: object) -> None:
        if not callable(network) or isinstance(network, nn.Module):
            checks.refuse("network", "a function, or a class, that builds a module", network)
        if not any(isinstance(leaf, Tensor) for leaf in tree_leaves(example)):
            checks.refuse("example", "a tensor, or a tuple of the network's arguments", example)
        self.network = network
        self.example = example if isinstance(example, tuple) else (example,)
        self.outside = Outside()

    @property
    def shapes(self) -> list[str]:
        """The type and shape of each of the example's tensors."""
        tensors = [leaf for leaf in tree_leaves(self.example) if isinstance(leaf, Tensor)]
        return [f"{tensor.dtype} {tuple(tensor.shape)}" for tensor in tensors]

    @property
    def device(self) -> torch.device:
        """The example's."""
        return next(leaf for leaf in tree_leaves(self.example) if isinstance(leaf, Tensor)).device

    def inputs(self, change: Callable[[Tensor], Tensor]) -> tuple[Any, ...]:
        """Return the example, with that change made to a copy of each tensor."""
        changed: tuple[Any, ...] = tree_map_only(Tensor, lambda x: change(x.clone()), self.example)
        return changed

    def run(self, model: nn.Module, change: Callable[[Tensor], Tensor] = Tensor.detach) -> Any:
        """Return the model's output for the example. Its mode and statistics stay as they are."""
        device = next((tensor.device for tensor in tensors_of(model)), self.device)
        with _evaluating(model), torch.no_grad():
            return model(*self.inputs(lambda x: change(x).to(device)))

    def outputs(self, model: nn.Module) -> list[Tensor]:
        """Return the model's outputs for a fixed input of noise, by which two can be compared."""
        with seeded():
            leaves = tree_leaves(self.run(model, _noise))
        return [leaf.cpu() for leaf in leaves if isinstance(leaf, Tensor)]

    def real(self, builder: Builder) -> nn.Module:
        """Return a network that shares nothing with any other, and has all its weights."""
        model = self.outside.apart(partial(builder.run, self.network))
        if any(tensor.is_meta for tensor in tensors_of(model)):
            raise DeclarationError(
                "the network's function keeps a module from an earlier call, when it was built "
                "without weights. Make that module once, outside the function"
            )
        return self._without_lazy_weights(model)

    def weightless(self, builder: Builder, measure: Callable[[nn.Module], _T]) -> _T:
        """Measure the network on the meta device, or for real if it does not work there."""
        with seeded():
            with suppress(Exception), warnings.catch_warnings(action="ignore"):
                if (model := self._on_meta_device(builder)) is not None:
                    return measure(self._without_lazy_weights(model))
            return measure(self.real(builder))

    def _on_meta_device(self, builder: Builder) -> nn.Module | None:
        """Return None for a network that has weights from elsewhere."""

        def build() -> nn.Module:
            with torch.device("meta"):
                return builder.run(self.network)

        if self.outside.is_used:
            return None
        model = self.outside.apart(build)
        self.outside.is_used |= not all(tensor.is_meta for tensor in tensors_of(model))
        return None if self.outside.is_used else model

    def _without_lazy_weights(self, model: nn.Module) -> nn.Module:
        if any(map(is_lazy, tensors_of(model))):
            self.run(model)
        return model

    def try_out(self, builder: Builder) -> None:
        """Build the network and run it on the example, in whichever way is quicker."""
        if self.weightless(builder, lambda m: sum(map(torch.numel, tensors_of(m)))) > _FEW_WEIGHTS:
            self.weightless(builder, self.run)
        else:
            with seeded():
                self.run(self.real(builder))


def _noise(x: Tensor) -> Tensor:
    return torch.randn(x.shape, dtype=x.dtype, device="cpu") if x.is_floating_point() else x


@contextmanager
def _evaluating(model: nn.Module) -> Iterator[None]:
    """Put the model into evaluation mode, and then each of its parts back into its own."""
    modes = [(module, module.training) for module in model.modules()]
    model.eval()
    try:
        yield
    finally:
        for module, training in modes:
            module.training = training
