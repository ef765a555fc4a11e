"""What `trial.epochs` keeps of a training, so that it can go on in any process."""

import io
import pickle
import random
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nas_gym import checks
from nas_gym.data.benchmarks import load_plain
from nas_gym.errors import ArgumentError
from nas_gym.files import staged
from nas_gym.trial_folders import CHECKPOINTS
from nas_gym.trials import settings

FORMAT = 1
_KINDS = "what has a state_dict, a dictionary, or a random generator"


class Checkpoint(NamedTuple):
    """A training after some epochs.

    Attributes:
        outline: How its objects began, apart from their arrays.
        results: One for each of those epochs.
        states: Of its objects.
        generators: The states of the global ones.
    """

    outline: str
    results: list[dict[str, Any]]
    states: list[Any]
    generators: dict[str, Any]
    format: int = FORMAT


class Checkpoints:
    """Those of one training's objects. Each is one file, which is replaced in one step."""

    def __init__(self, trial_folder: Path, objects: Sequence[object]) -> None:
        self._paths = [trial_folder / name for name in CHECKPOINTS]
        self._objects = objects
        self._outline = repr(without_arrays(list(map(_state_of, objects))))
        self._is_proven = False

    def latest(self, epochs: int) -> Checkpoint | None:
        """Return the furthest one that leaves some of that many epochs to train.

        One that began otherwise, as with a schedule of another length, is another training's.
        """
        for path in reversed(self._paths):
            if path.exists():
                found = Checkpoint(**_load(path.read_bytes()))
                is_ours = (found.format, found.outline) == (FORMAT, self._outline)
                if is_ours and len(found.results) < epochs:
                    return found
        return None

    def restore(self, checkpoint: Checkpoint) -> None:
        for item, state in zip(self._objects, checkpoint.states, strict=True):
            _restore(item, state)
        settings.write(checkpoint.generators, settings.read(settings.GENERATORS))

    def save(self, results: list[dict[str, Any]], is_last: bool) -> None:
        """The last epoch's is for a longer search. This one may yet need the one before it."""
        states = list(map(_state_of, self._objects))
        generators = settings.read(settings.STORED_GENERATORS)
        checkpoint = Checkpoint(self._outline, results, states, generators)
        path = self._paths[is_last]
        with staged(path) as scratch:
            try:
                with scratch.open("wb") as file:
                    _Pickler(file, protocol=4).dump(checkpoint._asdict())
                if not self._is_proven:
                    _load(scratch.read_bytes())
            except (pickle.PickleError, TypeError, AttributeError) as error:
                raise ArgumentError(
                    f"trial.epochs keeps only plain values, arrays and tensors: {error}"
                ) from None
        self._is_proven = True
        if not is_last:
            self._paths[1].unlink(missing_ok=True)


def has_state(item: object) -> bool:
    """Say whether it has a `state_dict`, or is a random generator."""
    generators = (np.random.Generator, np.random.RandomState, random.Random)
    return _has_state_dict(item) or isinstance(item, generators) or _is_torch(item, "Generator")


def _has_state_dict(item: object) -> bool:
    return hasattr(type(item), "state_dict") and hasattr(type(item), "load_state_dict")


def _state_of(item: Any) -> Any:
    if _has_state_dict(item):
        modes = [part.training for part in item.modules()] if _is_torch(item, "nn.Module") else []
        return item.state_dict(), modes
    if isinstance(item, dict):
        return dict(item)
    if isinstance(item, np.random.Generator):
        return item.bit_generator.state
    if isinstance(item, random.Random):
        return item.getstate()
    if isinstance(item, np.random.RandomState) or _is_torch(item, "Generator"):
        return item.get_state()
    checks.refuse("each argument of trial.epochs", _KINDS, item)


def _restore(item: Any, state: Any) -> None:
    if _has_state_dict(item):
        state_dict, modes = state
        item.load_state_dict(state_dict)
        for part, training in zip(item.modules() if modes else (), modes, strict=True):
            part.training = training
    elif isinstance(item, dict):
        item.clear()
        item.update(state)
    elif isinstance(item, np.random.Generator):
        item.bit_generator.state = state
    elif isinstance(item, random.Random):
        item.setstate(state)
    else:
        item.set_state(state)


def _is_torch(item: object, kind: str) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(item, attrgetter(kind)(torch))


def without_arrays(state: Any) -> object:
    if isinstance(state, Mapping):
        return [(key, without_arrays(part)) for key, part in state.items()]
    if isinstance(state, list | tuple):
        return list(map(without_arrays, state))
    if isinstance(state, str | int | float | np.generic | None):
        return checks.plain(state)
    return tuple(getattr(state, "shape", ()))


class _Pickler(pickle.Pickler):
    def reducer_override(self, item: Any) -> Any:
        if not _is_torch(item, "Tensor"):
            return NotImplemented
        with io.BytesIO() as file:
            sys.modules["torch"].save(item, file)
            return _tensor, (file.getvalue(),)


def _tensor(saved: bytes) -> object:
    import torch

    def place(storage: Any, device: str) -> Any:
        """A tensor goes back to its GPU if this machine has that one, or else stays on the CPU."""
        kind, _, index = device.partition(":")
        is_missing = kind == "cuda" and int(index or 0) >= torch.cuda.device_count()
        return storage if is_missing else None

    return torch.load(io.BytesIO(saved), place, weights_only=True)


def _load(saved: bytes) -> Any:
    also = {(__name__, _tensor.__name__): _tensor, ("collections", "Counter"): Counter}
    return load_plain(io.BytesIO(saved), also)
