"""Reductions paper, Figure 6: penalising invalid cells, or skipping them."""

import numpy as np
from matplotlib.figure import Figure

from nas_benchmarks.experiments import reductions as paper
from nas_benchmarks.experiments.experiment import SHARE
from nas_benchmarks.reporting import plots, stats
from nas_benchmarks.reporting.curves import Groups
from nas_benchmarks.reporting.estimates import Claim, Tables
from nas_benchmarks.study.methods import Method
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


def draw(groups: Groups) -> list[Figure]:
    figures = []
    for letter, (label, records) in zip("abc", groups.items(), strict=True):
        figure = Figure(figsize=(plots.WIDTH, 1.9), layout="constrained")
        figures.append(figure)
        left, right = figure.subplots(1, 2)
        cells = matrices(last(records, "choices"))
        side = VERTICES + 1
        sheet = np.ones((4 * side, 4 * side, 3))
        for k, (cell, valid) in enumerate(zip(cells[0], last(records, "valid")[0], strict=True)):
            colour = np.array((0, 0.55, 0.4) if valid else (0.8, 0.15, 0))
            ink = np.where(cell == 1, 1, 0.15)[..., None]
            sheet[k // 4 * side :, k % 4 * side :][:VERTICES, :VERTICES] = 1 - ink * (1 - colour)
        left.imshow(sheet)
        left.set_axis_off()
        title = f"({letter}) {label}: {last(records, 'valid').mean():.0%} valid"
        figure.suptitle(title, fontsize=plots.FONT + 1)
        bar = figure.colorbar(right.imshow(cells.mean((0, 1)), vmin=0, vmax=1), shrink=0.7)
        bar.set_ticks([0, 1])
        right.set_xlabel("to vertex", fontsize=plots.FONT)
        right.set_ylabel("from vertex", fontsize=plots.FONT)
        for ax in (right, bar.ax):
            ax.tick_params(labelsize=plots.FONT - 1)
    return figures + paper.draw_curves(groups, "(d)")


def judge(groups: Groups) -> list[Claim]:
    valid = {label: last(records, "valid").mean(1) for label, records in groups.items()}

    def mostly(text: str, label: str) -> Claim:
        excess = stats.mean(valid[label] - 0.5)
        return Claim(text, f"valid share of {label}, minus 0.5", excess, "better", SHARE)

    return [
        mostly("Uniform encodings are mostly valid", "Uniform"),
        mostly("A penalty gives mostly valid cells", "Penalise"),
        Claim(
            "Skipping gives more invalid cells than uniform",
            "valid share, Uniform minus Skip",
            stats.difference(valid["Uniform"], valid["Skip"]),
            "better",
            SHARE,
        ),
    ]


def tables(groups: Groups) -> Tables:
    gap = paper.compared(groups, "", "Skip", "Penalise")
    row = {"measure": gap.measure, "effect": gap.figure, "found": gap.difference}
    return {"Panel (d), which the paper calls inconclusive, and so gets no verdict": [row]}


EXPERIMENT = paper.experiment(
    {
        "Uniform": Method(paper.BANDIT, "random", env_kwargs={"sampler": "encodings"}),
        "Penalise": Method(paper.BANDIT, "reinforce", {"invalid": "penalise"}),
        "Skip": Method(paper.BANDIT, "reinforce"),
    },
    draw=draw,
    judge=judge,
    caption=(
        "Left: the last 16 adjacency matrices of the first seed, green if valid and red if not. "
        "Right: edge probabilities over the last 16 of every seed. Bands: one standard deviation."
    ),
    varied=("sampler",),
    keep="proposals",
    shorten=shorten,
    tables=tables,
)
