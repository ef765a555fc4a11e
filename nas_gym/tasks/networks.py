"""The winner of a search, as a model to train."""

from typing import TYPE_CHECKING

from nas_gym._core import checks
from nas_gym.errors import ArgumentError, require_extra
from nas_gym.search.record import Record

if TYPE_CHECKING:
    from torch import nn


def to_torch(record: Record, *, classes: int | None = None, seed: int = 0) -> "nn.Module":
    """The winner of a search on NAS-Bench-101 or NAS-Bench-201, as an untrained PyTorch model.

    It maps images of shape (batch, 3, height, width) to a logit for each of `classes`, by default
    as many as the search's data set has. Its first weights follow from `seed`.
    """
    if not isinstance(record, Record):
        checks.refuse("record", 'one search\'s, such as results.records["bayes"][0]', record)
    if (task := record.protocol["task"]) not in ("nb101", "nb201"):
        raise ArgumentError(f"to_torch builds NAS-Bench-101 and NAS-Bench-201, not the task {task}")
    if record.choices is None:
        raise ArgumentError("this search has no winner to build")
    require_extra("to_torch", "torch", "torch")
    import torch

    from nas_gym.nb101 import network
    from nas_gym.tasks import nb201, nb201_network

    if classes is None:
        classes = nb201.CLASSES[record.protocol.get("dataset", "cifar10")]
    cell = list(record.choices)[: -1 if record.about.fidelity else None]
    build = network.network if task == "nb101" else nb201_network.network
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(checks.integer("seed", seed, 0, checks.MAX_SEED))
        return build(cell, checks.integer("classes", classes, 1, 10**6))
