"""What can be measured of a network without training it."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.flop_counter import FlopCounterMode

from nas_gym.networks.blueprint import Blueprint, seeded, tensors_of
from nas_gym.networks.declaring import Builder
from nas_gym.trials.settings import on_cpu

_TIMINGS = 20
_MOST_SECONDS = 0.5  # Of timings, once there are three.
_NASWOT_INPUTS = 64
_ACTIVATIONS = {
    *("relu", "relu6", "leaky_relu", "prelu", "elu", "selu", "celu", "gelu", "silu", "mish"),
    *("hardtanh", "hardswish", "tanh", "sigmoid"),
}
# These keep their input's shape and count for nothing, and the meta device is slow at them.
_FREE = {functional.batch_norm, functional.layer_norm, functional.group_norm, functional.relu}
_SUMS = {torch.add, Tensor.add, Tensor.add_}  # The same holds for these, between equal shapes.
# The meta device is slow at these too, and a space's networks repeat them with the same shapes.
_REMEMBERED = {
    *(functional.conv1d, functional.conv2d, functional.conv3d, torch.cat),
    *(functional.avg_pool2d, functional.max_pool2d),
}
_MOST_REMEMBERED = 10_000
_results: dict[str, tuple[torch.Size, torch.dtype, int]] = {}  # With the operations counted.


def parameters(blueprint: Blueprint, builder: Builder) -> float:
    """Count the weights, frozen ones too. A tied one counts once."""
    return blueprint.weightless(builder, lambda model: sum(map(torch.numel, model.parameters())))


def flops(blueprint: Blueprint, builder: Builder) -> float:
    """Count the multiply-adds of convolutions, matrix products and attention, for the example."""

    def count(model: nn.Module) -> float:
        device = next((tensor.device for tensor in tensors_of(model)), blueprint.device)
        inputs = blueprint.inputs(lambda x: x.to(device))
        with _unfused(), FlopCounterMode(display=False) as counter, _Hurrying(counter) as hurry:
            model.eval().requires_grad_(False)(*inputs)
        return float(counter.get_total_flops() + hurry.remembered_flops) / 2

    return blueprint.weightless(builder, count)


@contextmanager
def _unfused() -> Iterator[None]:
    """The counter cannot see into fused kernels, so this turns off whatever chooses those."""
    backends: list[Any] = [torch.backends.mkldnn, torch.backends.cudnn]
    with ExitStack() as stack, sdpa_kernel(SDPBackend.MATH):
        for backend in backends:
            stack.callback(setattr, backend, "enabled", backend.enabled)
            backend.enabled = False
        yield


class _Hurrying(TorchFunctionMode):
    """Skips slow steps that change no count. Under any such mode, attention is not fused.

    Attributes:
        remembered_flops: Those of the steps that the counter did not see again.
    """

    def __init__(self, counter: FlopCounterMode) -> None:
        self._counter = counter
        self.remembered_flops = 0

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: object,
        arguments: Sequence[Any] = (),
        named: Mapping[str, Any] | None = None,
    ) -> Any:
        is_meta = bool(arguments) and getattr(arguments[0], "is_meta", False)
        if is_meta and (function in _FREE or (function in _SUMS and _are_alike(arguments))):
            return arguments[0]
        if (
            function in _REMEMBERED
            and arguments
            and getattr(tree_leaves(arguments)[0], "is_meta", False)
        ):
            return self._remembered(function, arguments, named or {})
        return function(*arguments, **(named or {}))

    def _remembered(
        self, function: Callable[..., Any], arguments: Sequence[Any], named: Mapping[str, Any]
    ) -> Any:
        shapes = tree_map_only(Tensor, lambda x: (x.shape, x.dtype), (arguments, named))
        if known := _results.get(key := f"{function.__name__}{shapes}"):
            shape, dtype, count = known
            self.remembered_flops += count
            return torch.empty(shape, dtype=dtype, device="meta")
        before = self._counter.get_total_flops()
        result = function(*arguments, **named)
        if isinstance(result, Tensor) and len(_results) < _MOST_REMEMBERED:
            _results[key] = (result.shape, result.dtype, self._counter.get_total_flops() - before)
        return result


def _are_alike(tensors: Sequence[object]) -> bool:
    kinds = {(x.shape, x.dtype) if isinstance(x, Tensor) else None for x in tensors}
    return len(tensors) == 2 and len(kinds) == 1


def latency(blueprint: Blueprint, builder: Builder) -> float:
    """Return the milliseconds of the quickest of some calls, on the example and its device.

    Other work on the machine, such as a running trial, can only slow a call down.
    """
    device = blueprint.device
    timings: list[float] = []
    with seeded(), torch.no_grad():
        model = blueprint.real(builder).to(device).eval()
        while len(timings) < 3 or (len(timings) < _TIMINGS and sum(timings) < _MOST_SECONDS):
            inputs = blueprint.inputs(lambda x: x)
            start = time.perf_counter()
            model(*inputs)
            torch.get_device_module(device).synchronize()
            timings.append(time.perf_counter() - start)
    return 1000 * min(timings)


def synflow(blueprint: Blueprint, builder: Builder) -> float:
    """Return the sum of weight times gradient, with positive weights and an input of ones.

    This is the score of Tanaka et al. (2020). It is in double precision, since it grows with the
    number of paths through the network.
    """

    def ones(x: Tensor) -> Tensor:
        return torch.ones(x.shape, dtype=torch.float64) if x.is_floating_point() else x.cpu()

    with seeded(), on_cpu(), torch.enable_grad():
        model = blueprint.real(builder).cpu().double().eval()
        weights = [weight.requires_grad_() for weight in model.parameters()]
        for weight in weights:
            weight.detach().abs_()
        outputs = tree_leaves(model(*blueprint.inputs(ones)))
        flows = [x.sum() for x in outputs if isinstance(x, Tensor) and x.requires_grad]
        if not flows:
            return 0.0
        torch.autograd.backward(flows)
        return sum((w * w.grad).abs().sum().item() for w in weights if w.grad is not None)


def naswot(blueprint: Blueprint, builder: Builder) -> float:
    """Return how differently an untrained network's activations switch for different inputs.

    This is the score of Mellor et al. (2021), on a batch of noise. The identity is added to their
    kernel, so that a network which cannot tell two inputs apart has a low score, and not none.
    """

    def noise(x: Tensor) -> Tensor:
        shape = (_NASWOT_INPUTS, *x.shape[1:])
        if x.is_floating_point():
            return torch.randn(shape, dtype=x.dtype)
        return x.cpu().flatten()[torch.randint(x.numel(), shape)]  # Such as the example's tokens.

    with seeded(), on_cpu(), torch.no_grad():
        inputs = blueprint.inputs(noise)
        model = blueprint.real(builder).cpu().train()
        with _Agreements() as agreements:
            model(*inputs)
        return float(torch.logdet(agreements.counts + torch.eye(_NASWOT_INPUTS)))


class _Agreements(TorchFunctionMode):
    """For each pair of inputs, counts the activations whose arguments have the same sign."""

    def __init__(self) -> None:
        self.counts = torch.zeros(_NASWOT_INPUTS, _NASWOT_INPUTS, dtype=torch.float64)

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: object,
        arguments: Sequence[Any] = (),
        named: Mapping[str, Any] | None = None,
    ) -> Any:
        is_activation = getattr(function, "__name__", "").rstrip("_") in _ACTIVATIONS
        if is_activation and arguments and arguments[0].shape[:1] == (_NASWOT_INPUTS,):
            signs = torch.where(arguments[0] > 0, 1.0, -1.0).reshape(_NASWOT_INPUTS, -1)
            self.counts += ((signs @ signs.T).double() + signs.shape[1]) / 2
        return function(*arguments, **(named or {}))


MEASURES = {each.__name__: each for each in (parameters, flops, latency, synflow, naswot)}
