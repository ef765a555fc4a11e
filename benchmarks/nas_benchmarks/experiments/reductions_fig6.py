"""Reductions paper, Figure 6: penalising invalid cells, or skipping them."""

import numpy as np
from matplotlib.figure import Figure

from nas_benchmarks.experiments import reductions as paper
from nas_benchmarks.experiments.experiment import Method, run_as_script
from nas_benchmarks.reporting import plots, stats
from nas_benchmarks.reporting.claims import Claim
from nas_benchmarks.reporting.plots import Groups
from nas_gym.kernels.jit import Array
from nas_gym.nb101.cell import EDGES, VERTICES
from nas_gym.search.record import Record

SAMPLES = 16  # The last proposals of each search stand for its trained policy.


def shorten(record: Record) -> Record:
    last = np.arange(len(record.history["valid"]))[-SAMPLES - 1 :]
    return record.select(np.union1d(record.improving(), last))


def last(records: list[Record], column: str) -> Array:
    """Leaves out the very last proposal, which is always valid, since it spent the budget."""
    return np.array([record.history[column][-SAMPLES - 1 : -1] for record in records])


def matrices(choices: Array) -> Array:
    filled = np.full((*choices.shape[:-1], VERTICES, VERTICES), np.nan)
    filled[..., *np.triu_indices(VERTICES, 1)] = choices[..., : len(EDGES)]
    return filled


def draw(groups: Groups) -> Figure:
    figure = Figure(figsize=(15, 6.2), layout="constrained")
    axes = figure.subplot_mosaic("abcdd;ABCdd")
    for letter, (label, records) in zip("abc", groups.items(), strict=True):
        cells, top, bottom = matrices(last(records, "choices")), axes[letter], axes[letter.upper()]
        side = VERTICES + 1
        sheet = np.ones((4 * side, 4 * side, 3))
        for k, (cell, valid) in enumerate(zip(cells[0], last(records, "valid")[0], strict=True)):
            colour = np.array((0, 0.55, 0.4) if valid else (0.8, 0.15, 0))
            ink = np.where(cell == 1, 1, 0.15)[..., None]
            sheet[k // 4 * side :, k % 4 * side :][:VERTICES, :VERTICES] = 1 - ink * (1 - colour)
        top.imshow(sheet)
        top.set_axis_off()
        top.set_title(f"({letter}) {label}: {last(records, 'valid').mean():.0%} valid")
        picture = bottom.imshow(cells.mean((0, 1)), vmin=0, vmax=1)
        bottom.set(xlabel="to vertex", ylabel="from vertex")
    figure.colorbar(picture, ax=bottom, label="edge probability", shrink=0.8)
    plots.draw_best(axes["d"], groups, "test", "cost", None)
    axes["d"].set_title("(d)")
    return figure


def judge(groups: Groups) -> list[Claim]:
    valid = {label: last(records, "valid").mean(1) for label, records in groups.items()}
    return [
        Claim(
            "Uniform encodings are mostly valid", "valid share", stats.mean(valid["Uniform"]), 0.5
        ),
        Claim(
            "A penalty gives mostly valid cells", "valid share", stats.mean(valid["Penalise"]), 0.5
        ),
        Claim(
            "Skipping gives more invalid cells than uniform",
            "valid share, Uniform less Skip",
            stats.difference(valid["Uniform"], valid["Skip"]),
        ),
        paper.ahead(groups, "Skipping may do slightly better", "Skip", "Penalise"),
    ]


EXPERIMENT = paper.experiment(
    {
        "Uniform": Method(paper.BANDIT, "random", env_kwargs={"sampler": "encodings"}),
        "Penalise": Method(paper.BANDIT, "reinforce", {"invalid": "penalise"}),
        "Skip": Method(paper.BANDIT, "reinforce"),
    },
    draw=draw,
    judge=judge,
    caption=(
        "Top: the last 16 adjacency matrices of the first seed, green if valid and red if not. "
        "Bottom: edge probabilities over the last 16 of every seed. Bands: one standard deviation."
    ),
    varied=("sampler",),
    keep="proposals",
    shorten=shorten,
)


if __name__ == "__main__":
    run_as_script(__file__)
