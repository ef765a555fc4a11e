"""An architecture, as a model to train."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from nas_gym import checks
from nas_gym.errors import ArgumentError, require_extra
from nas_gym.search.record import Record
from nas_gym.task_info import task_info

if TYPE_CHECKING:
    from torch import nn


def to_torch(
    record: Any,
    *,
    choices: Sequence[int] | None = None,
    classes: int | None = None,
    seed: int = 0,
) -> "nn.Module":
    """Return a network of NAS-Bench-101 or NAS-Bench-201, as an untrained PyTorch model.

    It maps images of shape (batch, 3, height, width) to a logit for each class.

    Args:
        record: A search's record, or an environment.
        choices: The architecture. By default, the record's winner.
        classes: By default, as many as the data set has.
        seed: The first weights follow from it.
    """
    if isinstance(record, Record):
        protocol = record.protocol
        info = record.about
        choices = record.choices if choices is None else choices
    elif episodes := getattr(getattr(record, "unwrapped", None), "episodes", None):
        protocol = episodes.protocol
        info = task_info(episodes.task, episodes.setup.goal)
    else:
        accepted = 'an environment, or one search\'s, such as results.records["bayes"][0]'
        checks.refuse("record", accepted, record)
    if (task := protocol["task"]) not in ("nb101", "nb201"):
        raise ArgumentError(f"to_torch builds NAS-Bench-101 and NAS-Bench-201, not the task {task}")
    if choices is None:
        raise ArgumentError("there is no winner to build: give choices")
    sizes = info.fidelity.architectures([len(values) for values in info.choices.values()]).tolist()
    if not hasattr(choices, "__len__") or len(choices) not in (len(sizes), len(info.choices)):
        checks.refuse("choices", f"{len(sizes)} integers", choices)
    cell = [
        checks.integer("each choice", k, 0, n - 1) for k, n in zip(choices, sizes, strict=False)
    ]
    require_extra("to_torch", "torch", "torch")
    import torch

    from nas_gym.networks import nb101 as network
    from nas_gym.networks import nb201 as nb201_network
    from nas_gym.tasks import nb201

    if classes is None:
        classes = nb201.CLASSES[protocol.get("dataset", "cifar10")]
    build = network.network if task == "nb101" else nb201_network.network
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(checks.integer("seed", seed, 0, checks.MAX_SEED))
        return build(cell, checks.integer("classes", classes, 1, 10**6))
