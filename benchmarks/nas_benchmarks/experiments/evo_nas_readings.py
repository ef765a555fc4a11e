"""The neural agents at n = 20, changing one at a time each thing that the Evo-NAS paper omits."""

from typing import Any

from matplotlib.figure import Figure

from nas_benchmarks.experiments import evo_nas as paper
from nas_benchmarks.reporting.curves import Groups
from nas_benchmarks.reporting.estimates import Claim

N = 20
LEARNERS = ("Neural PQT", "Neural REINFORCE", "Evo-NAS PQT")
READINGS: dict[str, list[dict[str, Any]]] = {
    "raw advantages": [{}, {"scale": False}, {}],
    "mean entropy": [{"entropy": 0.1 / N}, {"entropy": 0.1 / N}, {"entropy": 0.2 / N}],
    "32 units": [{"hidden": 32}] * 3,
}


def draw(groups: Groups) -> list[Figure]:
    return [
        paper.draw_best({label: groups[f"{label}, {reading}"] for label in LEARNERS}, reading)
        for reading in READINGS
    ]


def judge(groups: Groups) -> list[Claim]:
    early = "Evolution leads the neural agent at first"
    pairs = [
        ("PQT beats REINFORCE", "Neural PQT", "Neural REINFORCE"),
        ("Evo-NAS beats the neural agent", "Evo-NAS PQT", "Neural PQT"),
    ]
    return [
        paper.ahead(groups, text, f"{a}, {reading}", f"{b}, {reading}")
        for text, a, b in pairs
        for reading in READINGS
    ] + [
        paper.ahead(groups, early, "Evolutionary", f"Neural PQT, {reading}", paper.EARLY)
        for reading in READINGS
    ]


EXPERIMENT = paper.experiment(
    {
        f"{label}, {reading}": paper.method(label, N, **settings)
        for reading, each in READINGS.items()
        for label, settings in zip(LEARNERS, each, strict=True)
    }
    | {"Evolutionary": paper.method("Evolutionary", N)},
    draw,
    judge,
    varied=("n",),
)
