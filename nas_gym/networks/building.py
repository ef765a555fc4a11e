"""An architecture, as a model to train."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from nas_gym import checks
from nas_gym.errors import ArgumentError, require_extra
from nas_gym.networks.kinds import KINDS
from nas_gym.search.record import Record
from nas_gym.task import find_task
from nas_gym.tasks import ENVIRONMENTS
from nas_gym.tasks.nb201 import CLASSES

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
        record: A search's record, an environment, or an environment's id, which loads no data.
        choices: The architecture. By default, the record's winner.
        classes: By default, as many as the data set has.
        seed: The first weights follow from it.
    """
    if isinstance(record, Record):
        protocol = record.protocol
        choices = record.choices if choices is None else choices
    elif episodes := getattr(getattr(record, "unwrapped", None), "episodes", None):
        protocol = episodes.protocol
    elif isinstance(record, str) and record in ENVIRONMENTS:
        protocol = {"task": find_task(ENVIRONMENTS[record]["task"]).name}
    else:
        accepted = 'an environment, its id, or one search\'s, such as results.records["bayes"][0]'
        checks.refuse("record", accepted, record)
    if (task := protocol["task"]) not in ("nb101", "nb201"):
        raise ArgumentError(f"to_torch builds NAS-Bench-101 and NAS-Bench-201, not the task {task}")
    if choices is None:
        raise ArgumentError("there is no winner to build: give choices")
    kind = KINDS[task]
    length = len(kind.choices)
    lengths = (length, length + 1) if protocol.get("multi_fidelity") else (length,)
    if not hasattr(choices, "__len__") or len(choices) not in lengths:
        checks.refuse("choices", f"{length} integers", choices)
    values = {
        name: options[checks.integer("each choice", index, 0, len(options) - 1)]
        for (name, options), index in zip(kind.choices.items(), choices, strict=False)
    }
    if classes is None:
        classes = CLASSES[protocol.get("dataset", "cifar10")]
    classes = checks.integer("classes", classes, 1, 10**6)
    require_extra("to_torch", "torch", "torch")
    from nas_gym.networks.blueprint import seeded
    from nas_gym.networks.cells import network
    from nas_gym.networks.declaring import Builder

    with seeded(checks.integer("seed", seed, 0, checks.MAX_SEED)):
        builder = Builder(values, dict(kind.choices))
        return builder.run(partial(network, task, 3, classes, kind.width, kind.cells))
