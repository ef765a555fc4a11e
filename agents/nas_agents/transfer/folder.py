"""A trained folder: `trained.json`, and the past results in `past.npz`. Neither holds a pickle."""

import json
import os
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from nas_agents.base import Problem
from nas_agents.proposing import ProposingAgent
from nas_agents.transfer.past import plain_choices, translated
from nas_agents.transfer.policy import UNTRAINED
from nas_agents.transfer.prior import Kernel
from nas_gym import ArgumentError, DataError, __version__
from nas_gym.files import OwnFiles, file_digest
from nas_gym.kernels.jit import Array
from nas_gym.space import Space

FORMAT = 2  # Format 1 lacks `ordered`.
MANIFEST = "trained.json"
PAST = "past.npz"


@dataclass(frozen=True, repr=False)
class Trained:
    """What `train` made of some data sets. Every folder serves `portfolio` and `bayes`, and one
    that has a `policy` serves `learned` too."""

    folder: Path
    datasets: list[str]
    choices: dict[str, list[Any]]  # The space: each choice's values.
    ordered: list[str] | None  # The choices that the kernel knows by their ranks.
    architectures: Array  # A row of indices for each.
    scores: Array  # [data set, architecture]: higher is better.
    portfolio: Array  # Rows of `architectures`, in the order to try them.
    kernel: Kernel
    policy: Array | None = None  # [stage, feature]
    training: dict[str, Any] = field(default_factory=dict)  # Its arguments, and how it went.

    def __repr__(self) -> str:
        agents = "portfolio, bayes" if self.policy is None else "portfolio, bayes, learned"
        return f"<{self.folder}: {len(self.datasets)} data sets, for {agents}>"

    def architectures_in(self, space: Space) -> Array:
        """Return the architectures as rows of `space`, which must have the same choices."""
        try:
            return translated(self.choices, self.architectures, space)
        except ValueError as fault:
            raise ArgumentError(f"{self.folder} was trained on another space: {fault}") from None

    def ordered_in(self, space: Space) -> list[str]:
        """Return the choices of `space` to rank: those that were ranked in training, and ranges."""
        if self.ordered is None:  # Format 1 ranked a choice of three or more numbers alone.
            sets = {name: set(values) for name, values in plain_choices(space).items()}
            return [k for k, v in sets.items() if len(v) > 2 and str not in map(type, v)]
        return [*self.ordered, *compress(space.names, space.ordered & space.is_range)]

    def save(self) -> None:
        """Write the folder. A later checkpoint changes one file, so a kill leaves a whole one."""
        with OwnFiles(self.folder, "training").writing() as scratch:
            past = scratch / PAST
            np.savez(past, architectures=self.architectures.astype(np.int16), scores=self.scores)
            manifest = {
                "format": FORMAT,
                "version": __version__,
                "datasets": self.datasets,
                "training": self.training,
                "policy": None if self.policy is None else self.policy.tolist(),
                "kernel": {name: array.tolist() for name, array in self.kernel._asdict().items()},
                "past_checksum": file_digest(past),
                "portfolio": self.portfolio.tolist(),
                "ordered": self.ordered,
                "choices": self.choices,
            }
            lines = [f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in manifest.items()]
            (scratch / MANIFEST).write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


def check_setting(trained: object, name: str = "trained") -> None:
    if trained is not None and not (trained and isinstance(trained, str | os.PathLike)):
        raise ArgumentError(f"{name} must be the path of a folder, not {trained!r}")


def load(agent: str, trained: str | os.PathLike[str] | None) -> Trained:
    if trained is None:
        raise ArgumentError(
            f"the agent {agent} needs the setting trained=DIR: make DIR with nas-gym train"
        )
    folder = Path(trained).expanduser()
    if not (folder / MANIFEST).is_file():
        raise DataError(f"{folder} has no {MANIFEST}: make the folder with nas-gym train")
    try:
        return _read(folder, json.loads((folder / MANIFEST).read_bytes()))
    except (ValueError, LookupError, TypeError, OSError, zipfile.BadZipFile) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise DataError(f"{folder} is damaged ({cause}): train it again") from None


def _read(folder: Path, manifest: Mapping[str, Any]) -> Trained:
    if (found := manifest["format"]) not in (1, FORMAT):
        raise DataError(f"{folder} has format {found}, and this nas-gym reads up to {FORMAT}")
    if file_digest(folder / PAST) != manifest["past_checksum"]:
        raise ValueError(f"{PAST} has changed")
    with np.load(folder / PAST, allow_pickle=False) as past:
        architectures = past["architectures"]
        scores = past["scores"]
    choices = dict(manifest["choices"])
    ordered = None if found == 1 else list(manifest["ordered"])
    datasets = list(manifest["datasets"])
    kernel = Kernel(*(np.array(manifest["kernel"][name], float) for name in Kernel._fields))
    policy = None if manifest["policy"] is None else np.array(manifest["policy"], float)
    portfolio = np.array(manifest["portfolio"], np.int64)
    sound = {
        "datasets": scores.shape == (len(datasets), len(architectures)),
        "choices": architectures.shape[1:] == (len(choices),)
        and (architectures.max(0) < list(map(len, choices.values()))).all(),
        "ordered": set(ordered or ()) <= set(choices),
        "portfolio": portfolio.ndim == 1 and np.isin(portfolio, range(len(architectures))).all(),
        "kernel": (kernel.variances.shape, kernel.weights.ndim) == ((2, 3), 1)
        and all((np.isfinite(array) & (array > 0)).all() for array in kernel),
        "policy": policy is None or (policy.shape == UNTRAINED.shape and np.isfinite(policy).all()),
    }
    for name, fits in sound.items():
        if not fits:
            raise ValueError(f"{name!r} in {MANIFEST} is not as it was written")
    training = dict(manifest["training"])
    return Trained(
        folder,
        datasets,
        choices,
        ordered,
        architectures,
        scores,
        portfolio,
        kernel,
        policy,
        training,
    )


def notes(agent: str, trained: str | None, problem: Problem) -> dict[str, Any]:
    """Say, for a record's settings, which training this was, and whether it saw the data set."""
    loaded = load(agent, trained)
    return {
        "trained_checksum": file_digest(loaded.folder / MANIFEST)[:16],
        "trained_on_this": problem.source.get("dataset") in loaded.datasets,
    }


@dataclass(frozen=True)
class PastSettings:
    trained: str | None = None  # A folder made by nas-gym train.

    def __post_init__(self) -> None:
        check_setting(self.trained)


class TrainedAgent(ProposingAgent[PastSettings]):
    """The base of the agents that can do nothing without a trained folder."""

    Settings = PastSettings
    needs_training = True
    most_at_once = 16

    def notes(self, problem: Problem) -> dict[str, Any]:
        return notes(self.name, self._given.get("trained"), problem)
