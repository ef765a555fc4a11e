"""How the ranking on learning to count depends on n, which the Evo-NAS paper does not state."""

from matplotlib.figure import Figure

from nas_benchmarks.experiments import evo_nas as paper
from nas_benchmarks.reporting.curves import Groups
from nas_benchmarks.reporting.estimates import Claim

LENGTHS = (10, 20, 50)


def draw(groups: Groups) -> list[Figure]:
    return [
        paper.draw_best({label: groups[f"{label} n={n}"] for label in paper.AGENTS}, f"n = {n}")
        for n in LENGTHS
    ]


def judge(groups: Groups) -> list[Claim]:
    pairs = [
        ("Evo-NAS beats both", "Evo-NAS PQT", "Evolutionary"),
        ("Evo-NAS beats both", "Evo-NAS PQT", "Neural PQT"),
        ("The neural agent passes evolution", "Neural PQT", "Evolutionary"),
        ("PQT beats REINFORCE", "Neural PQT", "Neural REINFORCE"),
        ("PQT beats REINFORCE", "Evo-NAS PQT", "Evo-NAS REINFORCE"),
    ]
    early = "Evolution leads the neural agent at first"
    return [
        paper.ahead(groups, early, f"Evolutionary n={n}", f"Neural PQT n={n}", paper.EARLY)
        for n in LENGTHS
    ] + [
        paper.ahead(groups, text, f"{a} n={n}", f"{b} n={n}")
        for text, a, b in pairs
        for n in LENGTHS
    ]


EXPERIMENT = paper.experiment(
    {f"{label} n={n}": paper.method(label, n) for n in LENGTHS for label in paper.AGENTS},
    draw,
    judge,
    varied=("n",),
)
