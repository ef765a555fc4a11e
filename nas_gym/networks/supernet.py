"""One network that holds every option, so that its paths can be scored without training each."""

import copy
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any, Protocol, Self

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.utils._pytree import tree_leaves, tree_map_only

from nas_gym import checks
from nas_gym.errors import ArgumentError
from nas_gym.networks.blueprint import seeded, tensors_of
from nas_gym.networks.declaring import Values, as_text
from nas_gym.networks.discovery import Found
from nas_gym.networks.objectives import Networks
from nas_gym.networks.packing import pack_recurrent_weights
from nas_gym.networks.paths import Path, SupernetBuilder, tensors_on_path
from nas_gym.networks.task import ModelObjective
from nas_gym.objective import Objective
from nas_gym.search.record import Record

CALIBRATION = 256  # The fewest recent training inputs from which batch-norm statistics are taken.
_Call = tuple[tuple[Any, ...], dict[str, Any]]


class _Space(Networks, Protocol):
    """What a supernet needs of a `ModelSpace`."""

    found: Found
    declared: dict[str, Any]

    def active_values(self, values: Mapping[str, Any]) -> Values: ...

    def is_allowed(self, values: Mapping[str, Any]) -> bool: ...

    def sample(self, seed: int) -> Values: ...

    def plain(self, model: nn.Module) -> nn.Module: ...

    def objective_of(
        self, function: Callable[..., Any], others: Values, **arguments: Any
    ) -> ModelObjective: ...


class Supernet(nn.Module):
    """A module that runs one path at a time. `ModelSpace.supernet` makes it.

    If it has batch norm, it remembers its last few training batches, in its `state_dict` too.
    """

    def __init__(self, space: _Space) -> None:
        super().__init__()
        self._space = space
        self._fixed = {k: options[0] for k, options in space.choices.items() if len(options) == 1}
        if free := [k for k in space.choices if k in space.found.as_values - self._fixed.keys()]:
            example = as_text((name, space.choices[name][-1]) for name in free)
            raise ArgumentError(f"a value cannot share weights, so fix it: supernet({example})")
        self._path = Path()
        self._recent: list[_Call] = []
        self.network = self._holding_every_option()
        self._has_batch_norm = bool(_batch_norms(self.network))
        self._check_paths()

    def _holding_every_option(self) -> nn.Module:
        blueprint = self._space.blueprint
        builder = SupernetBuilder(self._fixed, self._space.declared, self._path)
        try:
            return blueprint.outside.apart(partial(builder.run, blueprint.network), self._path)
        except Exception as error:  # The user's network may raise anything.
            raise ArgumentError(
                f"the network cannot be built with all its options at once: {error!r:.300}. With "
                "a keyword, fix each choice whose module it looks into"
            ) from error

    def _check_paths(self) -> None:
        """Refuse unless each option's path computes just what its own network does."""
        covered: list[tuple[str, Any]] = []
        passed: Values = {}
        for sample in filter(self._space.is_allowed, self._space.found.samples):
            values = self._space.active_values(sample)
            new = [(name, value) for name, value in values.items() if (name, value) not in covered]
            if not new:
                continue
            try:
                self._compare(values)
            except Exception as error:
                named = as_text(each for each in new if each[0] not in self._fixed)
                cause = " ".join(str(error).split())
                raise ArgumentError(
                    f"the weights cannot be shared: with {named:.200}, the path is not the network "
                    f"itself ({cause:.200}). Fix such choices with keywords"
                ) from error
            covered += new
            passed = values
        self.choose(passed or self._space.sample(0))

    def _compare(self, values: Values) -> None:
        self.choose(values)
        self._space.blueprint.run(self.network)  # Lazy layers get their weights.
        outputs = map(self._space.blueprint.outputs, (self.network, self._extracted()))
        torch.testing.assert_close(*outputs, equal_nan=True)

    def sample(self) -> Values:
        """Take a new path, drawn with PyTorch's global generator, and return its values."""
        self._path.values = self._space.sample(int(torch.randint(2**62, (), device="cpu")))
        return dict(self._path.values)

    def choose(self, values: Mapping[str, Any]) -> None:
        """Take the path with those values. Fixed choices keep theirs.

        Args:
            values: A value for each active choice.
        """
        self._path.values = self._space.active_values({**values, **self._fixed})

    def forward(self, *inputs: Any, **named: Any) -> Any:
        if self.training and self._has_batch_norm:
            self._remember(tree_map_only(Tensor, lambda x: x.detach().clone(), (inputs, named)))
        return self.network(*inputs, **named)

    def _remember(self, call: _Call) -> None:
        self._recent.append(call)
        while sum(map(_batch_size, self._recent[1:])) >= CALIBRATION:
            del self._recent[0]

    def get_extra_state(self) -> list[_Call]:
        return self._recent.copy()

    def set_extra_state(self, state: list[_Call]) -> None:
        self._recent = state.copy()

    def _extracted(self) -> nn.Module:
        """Return the present path as a network of its own, with copies of the shared weights."""
        with seeded():
            model = self._space.blueprint.real(self._space.builder(self._path.values))
        own = tensors_on_path(model)
        shared = tensors_on_path(self.network)
        if [tensor.shape for tensor in own] != [tensor.shape for tensor in shared]:
            raise ArgumentError("their weights differ in number or shape")
        if shared:
            model.to(shared[0].device)
        for target, source in zip(tensors_on_path(model), shared, strict=True):
            target.data = source.detach().clone()
        pack_recurrent_weights(model)
        return model

    @contextmanager
    def _on_path(self, values: Mapping[str, Any]) -> Iterator[None]:
        present = self._path.values
        try:
            self.choose(values)
            yield
        finally:
            self._path.values = present

    def _calibrated(self, values: Mapping[str, Any]) -> nn.Module:
        with self._on_path(values):
            model = self._extracted().eval()
        norms = _batch_norms(model)
        if not norms or not self._recent:
            return model
        momenta = [norm.momentum for norm in norms]
        for norm in norms:
            norm.reset_running_stats()
            norm.momentum = None  # Every batch counts equally.
            norm.train()
        device = next(tensors_of(model)).device
        with torch.no_grad():
            for call in self._recent:
                inputs, named = tree_map_only(Tensor, lambda x: x.to(device, copy=True), call)
                model(*inputs, **named)
        for norm, momentum in zip(norms, momenta, strict=True):
            norm.momentum = momentum
        return model.eval()

    def build(self, values: Mapping[str, Any]) -> nn.Module:
        """Return a path as a plain network, with the shared weights and its own batch statistics.

        Args:
            values: A value for each active choice.
        """
        return self._space.plain(self._calibrated(values)).eval()

    def objective(self, score: Callable[[nn.Module], Any], **arguments: Any) -> Objective:
        """Return the task of finding the best path, with the weights frozen as they are now.

        Its scores are not those of the networks trained alone, so end by training the `best`.

        Args:
            score: A function of a network that gives a result, as an `Objective`'s function does.
            **arguments: Those of `Objective`, apart from `epochs`.
        """
        if not callable(score):
            checks.refuse("score", "a function of a model", score)
        if arguments.get("epochs") is not None:
            raise ArgumentError("a supernet's objective has no epochs: its weights are frozen")
        is_trained = any(norm.num_batches_tracked for norm in _batch_norms(self.network))
        if is_trained and not self._recent and not self._space.blueprint.outside.is_used:
            raise ArgumentError(
                "the supernet has no inputs from which to take each path's batch statistics. "
                "Train it by calling the supernet itself, and not a part of it"
            )
        objective = self._space.objective_of(_PathScore(self._frozen(), score), {}, **arguments)
        objective.shares_weights = True
        return objective

    def _frozen(self) -> Self:
        frozen = copy.deepcopy(self, {id(self._space): self._space})
        frozen.zero_grad()
        return frozen

    def best(self, record: Record, count: int) -> list[Values]:
        """Return the values of a search's best paths, the best first, for `start=` to train alone.

        Args:
            record: Of a search of this supernet's objective.
            count: How many to return, at most.
        """
        count = checks.integer("count", count, 1, 10**6)
        best: dict[tuple[object, ...], Values] = {}
        for index in record.ranking():
            values = self._space.active_values(record.values_of(record.history["choices"][index]))
            with self._on_path(values):  # Paths that differ only in skipped layers count as one.
                weights = map(id, tensors_on_path(self.network))
                best.setdefault((record.history["score"][index], *weights), values)
            if len(best) == count:
                break
        return list(best.values())


class _PathScore:
    """The function of a supernet's objective. The user's gets a copy, which it may change."""

    def __init__(self, supernet: Supernet, score: Callable[[nn.Module], Any]) -> None:
        self._supernet = supernet
        self._score = score
        self.__name__ = getattr(score, "__name__", "supernet")

    def made_of(self) -> dict[str, object]:
        """Return the user's own parts, for a run's fingerprint."""
        return {
            "network": self._supernet._space.blueprint.network,
            "supernet": [*tensors_of(self._supernet), self._supernet._recent],
            "score": self._score,
        }

    def __call__(self, /, **values: Any) -> Any:
        return self._score(self._supernet._calibrated(values))


def _batch_norms(model: nn.Module) -> list[_BatchNorm]:
    return [m for m in model.modules() if isinstance(m, _BatchNorm) and m.track_running_stats]


def _batch_size(call: _Call) -> int:
    sizes = (len(leaf) for leaf in tree_leaves(call) if isinstance(leaf, Tensor) and leaf.ndim)
    return max(next(sizes, 1), 1)
