"""What a model space adds to a trial: building the network, counting it, and saving it."""

import tempfile
from collections.abc import Iterator

import torch
from measure import Row, one_core
from torch import nn

from nas_benchmarks import search
from nas_gym import Int
from nas_gym import nn as nas

TRIALS = 40


def layers() -> nn.Module:
    """A user's own small network, of two to six convolutions."""
    width = nas.value("width", [16, 32])

    def block(index: int) -> nn.Module:
        kernel = nas.value(f"kernel{index}", [1, 3, 5])
        convolution = nn.Conv2d(width, width, kernel, padding="same")
        return nn.Sequential(convolution, nn.BatchNorm2d(width), nn.ReLU())

    blocks = nas.repeat("depth", block, Int(1, 5))
    head = (nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, 10))
    return nn.Sequential(nn.Conv2d(1, width, 3), blocks, *head)


def per_trial(name: str) -> float:
    """The trial itself does nothing, so all of this time is ours."""
    example = torch.zeros(1, 1, 28, 28)
    if name == "layers":
        space = nas.ModelSpace(layers, example)
    else:
        space = nas.cells(name, example=example, classes=10, width=16, cells=1)
    task = space.objective(lambda model: 0.0)
    with tempfile.TemporaryDirectory() as out:
        search(task, "random", queries=2, workers=0, out=f"{out}/warm-up")
        record = search(task, "random", seed=1, queries=TRIALS, workers=0, out=f"{out}/run")
    return record.seconds / TRIALS


def rows(_: str) -> Iterator[Row]:
    torch.set_num_threads(1)
    with one_core():
        for name in ("layers", "nb201", "nb101", "darts"):
            seconds = per_trial(name)
            work = f"A trial's own cost in a space of {name}"
            yield Row(work, f"{seconds * 1e3:.0f} ms", "1 s", f"{seconds:.1%}", "5%")
