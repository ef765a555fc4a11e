"""The modules that let one network hold every option, and follow one path through them."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from torch import Tensor, nn

from nas_gym.networks.declaring import Builder, MakeModule, Needs, Values


class Path:
    """The values in force. All the switches of one supernet share this object."""

    def __init__(self) -> None:
        self.values: Values = {}


class _Switch(nn.Module):
    """Runs the one of its options that the path's value of a choice stands for."""

    def __init__(
        self, path: Path, name: str, options: Sequence[nn.Module], indices: Mapping[Any, int]
    ) -> None:
        super().__init__()
        self.options = nn.ModuleList(options)
        self._path = path
        self._name = name
        self._indices = indices

    @property
    def chosen(self) -> nn.Module:
        return self.options[self._indices[self._path.values[self._name]]]

    def forward(self, *inputs: Any, **named: Any) -> Any:
        return self.chosen(*inputs, **named)


class _Blocks(nn.Sequential):
    """A loop over these blocks stops at the path's count. One that is taken out skips itself."""

    def __init__(
        self, path: Path, name: str, blocks: Sequence[nn.Module], counts: Sequence[int]
    ) -> None:
        super().__init__()
        self._path = path
        self._name = name
        for index, block in enumerate(blocks):
            indices = {count: int(count > index) for count in counts}
            self.append(_Switch(path, name, [nn.Identity(), block], indices))

    def __iter__(self) -> Iterator[nn.Module]:
        return itertools.islice(super().__iter__(), self._path.values[self._name])


class SupernetBuilder(Builder):
    """Builds every option and block of the choices that are not `fixed`."""

    def __init__(self, fixed: Values, declared: dict[str, Sequence[Any]], path: Path) -> None:
        super().__init__(fixed, declared)
        self._path = path

    def choice(self, name: str, keys: Sequence[Any], makers: Sequence[MakeModule]) -> nn.Module:
        if name in self.values:
            return super().choice(name, keys, makers)
        self._path.values.setdefault(name, keys[0])
        pairs = zip(keys, makers, strict=True)
        options = [self._inside(Needs(name, (key,)), make) for key, make in pairs]
        return _Switch(self._path, name, options, {key: k for k, key in enumerate(keys)})

    def repeat(
        self, name: str, block: Callable[[int], nn.Module], counts: Sequence[int]
    ) -> nn.Sequential:
        if name in self.values:
            return super().repeat(name, block, counts)
        self._path.values[name] = max(counts)
        return _Blocks(self._path, name, self._blocks(name, block, counts, max(counts)), counts)


def tensors_on_path(network: nn.Module) -> list[Tensor]:
    """Return the weights and buffers that the path uses, in the order of its own network's."""
    found: dict[int, Tensor] = {}

    def visit(module: nn.Module) -> None:
        if isinstance(module, _Switch):
            visit(module.chosen)
            return
        for tensor in itertools.chain(module.parameters(False), module.buffers(False)):
            found.setdefault(id(tensor), tensor)
        for child in module.children():
            visit(child)

    visit(network)
    return list(found.values())
