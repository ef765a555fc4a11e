"""The made-up tasks behind the files in this folder."""

import os

import numpy as np

from nas_gym import Float, Int, Objective

trained = []
small, large = (lambda n: n), (lambda n: 10 * n)


def train(a, b, kind):
    if len(trained) == int(os.environ.get("INTERRUPT_AFTER", -1)):
        raise KeyboardInterrupt
    trained.append((a, b, kind))
    if (a + b) % 7 == 0:
        raise ValueError("no such layer")
    score = 1 - ((a - 5) ** 2 + (b - 2) ** 2) / 100 - (kind == "x") / 10
    return {"score": score, "test": score / 2, "cost": 1 + a}


def scheduled(schedule, n):
    trained.append((schedule, n))
    return schedule(n)


hill = Objective({"a": range(8), "b": range(8), "kind": ["x", "y"]}, train)
alike = Objective({"schedule": [small, large], "n": [1, 1, 2, 3]}, scheduled)


def note(*work):
    if len(trained) == int(os.environ.get("INTERRUPT_AFTER", -1)):
        raise KeyboardInterrupt
    trained.append(work)


def fit(rate, width, optimizer, momentum, seed):
    note(rate, width, optimizer, momentum)
    if width % 5 == 0:
        raise ValueError("no such layer")
    loss = abs(np.log10(rate) + 2) + 8 / width + (momentum or 0.5) + seed % 100 / 1e4
    return {"score": loss, "test": loss + 1, "size": width}


def learn(rate, width):
    for epoch in range(1, 10):
        note(rate, width, epoch)
        if width % 7 == 0 and epoch == 2:
            raise ValueError("it diverged")
        yield {"score": 1 - (1 - rate) ** epoch - 1 / width, "size": width}


def unchanged(env):
    return env


ranged = Objective(
    {
        "rate": Float(1e-4, 1, log=True),
        "width": Int(8, 64),
        "optimizer": ["sgd", "adam"],
        "momentum": Float(0, 0.99),
    },
    fit,
    minimise=True,
    conditions={"momentum": {"optimizer": ["sgd"]}},
    allowed=lambda width: width != 9,
)
curved = Objective({"rate": Float(0.01, 0.9), "width": Int(8, 64)}, learn, epochs=9)


def split(width, seed=42):
    note(width)
    return width / 10 + seed % 100 / 1e3


def reporting(rate, width, trial):
    for epoch in range(1, 10):
        note(rate, width, epoch)
        (trial.folder / "weights").write_text(f"{rate} {width} {epoch}")
        if not trial.report(1 - (1 - rate) ** epoch - 1 / width):
            break


def giving_up(rate):
    for epoch in range(1, 5):
        note(rate, epoch)
        if rate > 0.5 and epoch == 3:
            return
        yield rate * epoch


seeded_by_default = Objective({"width": Int(1, 30)}, split)
called_back = Objective(
    {"rate": Float(0.01, 0.9), "width": Int(8, 64)},
    reporting,
    epochs=9,
    known={"size": lambda width: width * width},
)
ending_early = Objective({"rate": Float(0.01, 0.9)}, giving_up, epochs=4)
