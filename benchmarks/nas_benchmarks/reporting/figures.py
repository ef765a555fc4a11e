"""The figures of a report, by name."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from nas_benchmarks.reporting import curves, plots, search_figures, stats
from nas_benchmarks.reporting.benchmarks import Benchmark, benchmarks_of
from nas_benchmarks.reporting.overview import Overview
from nas_benchmarks.reporting.plots import Plot, Styles
from nas_benchmarks.reporting.scores import objective_name
from nas_benchmarks.runs.results import Results
from nas_gym import ArgumentError, checks


def palette(benchmarks: list[Benchmark], drawn: Sequence[Figure] = ()) -> Styles:
    """Return each agent's style, under its name and under the marked names that tables show."""
    agents = {key: agent for benchmark in benchmarks for key, agent in benchmark.agents.items()}
    styles = plots.styles_of(agents.values(), drawn)
    return {**styles, **{key: styles[agent] for key, agent in agents.items()}}


def _draw_fronts(benchmark: Benchmark, pair: tuple[int, int], styles: Styles, ax: Axes) -> None:
    record = benchmark.first
    volumes = benchmark.finals["hypervolume"]
    signs = record.goal.signs
    labels = list(benchmark.groups)
    # Only with two objectives is a front a staircase.
    flat = {} if len(signs) == 2 else {"linestyle": "none"}

    def draw(vectors: stats.Floats, **style: object) -> None:
        y, x = (vectors[::-1] * signs)[:, pair].T
        ax.step(x, y, "o", where="post", **(style | flat))  # type: ignore[arg-type]

    for agent, records in benchmark.groups.items():
        middle = records[np.argsort(volumes[agent])[(len(records) - 1) // 2]]
        draw(middle.vectors()[middle.front()], ms=3, linewidth=1, **styles[agent])
    if true := record.about.true_front:
        draw(np.array(true), ms=1.5, color="black", linestyle=":", linewidth=0.8, zorder=3)
        labels.append("true front")
    y, x = (objective_name(record, record.objectives[k]) for k in pair)
    ax.set(xlabel=plots.plain(x), ylabel=plots.plain(y))
    plots.legend(ax, labels)


def _some_lack_a_result(groups: curves.Groups, axis: str) -> bool:
    """Say whether any search has no result where the curves begin."""
    begun = curves.curves(groups, "score", axis, curves.grid_for(groups, axis)[:1])
    return any(np.isnan(rows).any() for rows in begun.values())


def of_benchmark(benchmark: Benchmark, styles: Styles) -> dict[str, Plot]:
    """Return a benchmark's figures. The first is the one that says most."""
    groups = benchmark.groups
    finals = benchmark.finals
    axis = curves.budget_axis(groups)
    means = "" if benchmark.one_seed else " Means over seeds, with 95% intervals."
    within = " within the limit" if benchmark.first.goal.limits else ""
    score = benchmark.score
    found = {}

    def add(name: str, of: str, caption: str, axis: str = axis) -> None:
        if of in finals:
            draw = partial(plots.draw_best, groups=groups, of=of, axis=axis, styles=styles)
            caption += means
            if of in ("score", "test", "regret") and _some_lack_a_result(groups, axis):
                caption += f" A search with no result{within} counts as the worst score."
            found[name] = Plot.of_panel(caption, draw, score.mark)

    add("gap", "gap", "The hypervolume of the true front, minus that of the results so far.")
    add("hypervolume", "hypervolume", "The hypervolume of the results so far.")
    objectives = benchmark.first.objectives
    trade_offs = {}
    if benchmark.one_search:
        (agent,) = groups
        trade_offs = search_figures.trade_offs(benchmark.first, styles[agent]["color"])
    elif objectives:
        whose = "" if benchmark.one_seed else " of each agent's median search, by hypervolume"
        for k in range(1, len(objectives)):
            draw = partial(_draw_fronts, benchmark, (0, k), styles)
            name = "front" if k == 1 else f"front-{k}"
            trade_offs[name] = Plot.of_panel(f"The front{whose}.", draw, score.mark)
    if not objectives:
        add("regret", "regret", f"The gap to the best {score.split} score there is{within}.")
    add("curves", "score", f"The best so far{within}. A search that has stopped keeps its value.")
    records = curves.every(groups)
    found |= trade_offs
    if not benchmark.one_seed and any(record.cost != record.queries for record in records):
        other = "queries" if axis == "cost" else "cost"
        add(f"curves-{other}", "score", f"The best so far, against {other}.", other)
    # A text search tests only its chosen model, which gives a final test score but no curve.
    if all(record.tested_throughout for record in records):
        add("test", "test", "The test score of the winner so far.")
    if not benchmark.one_seed:
        of = "test" if "test" in finals and not objectives else benchmark.sought
        measure = score.name(of)
        draw_final = partial(plots.draw_final, finals=finals[of], measure=measure, styles=styles)
        caption = "How the final results are spread over seeds."
        found["final"] = Plot.of_panel(caption, draw_final, score.mark)
    return found


def of_searches(benchmark: Benchmark, styles: Styles) -> dict[str, dict[str, Plot]]:
    """Return the figures of each agent's search, if each has one seed."""
    if not benchmark.one_seed:
        return {}
    found = {}
    for k, (agent, (record,)) in enumerate(benchmark.groups.items()):
        end = f"-{k + 1}" if k else ""
        each = search_figures.of_search(record, styles[agent]["color"], benchmark.one_search)
        found[agent] = {name + end: plot for name, plot in each.items()}
    return found


def of_overview(overview: Overview, styles: Styles) -> dict[str, Plot]:
    axis, grid = overview.axis
    begun = overview.begun
    styles = dict(zip(overview.regrets, map(styles.__getitem__, overview.agents), strict=True))

    def regret(ax: Axes) -> None:
        values = {agent: rows.mean(1)[:, begun] for agent, rows in overview.regrets.items()}
        plots.draw_bands(ax, grid[begun], values, stats.LEVEL, styles)
        plots.log_y(ax, np.array([rows.mean(0) for rows in values.values()]))
        ax.set(xlabel=axis, ylabel="mean normalised regret")

    def ranks(ax: Axes) -> None:
        values = {agent: row[None, begun] for agent, row in overview.ranks.items()}
        plots.draw_bands(ax, grid[begun], values, None, styles)
        ax.set(xlabel=axis, ylabel="mean rank (1 is best)")

    def final(ax: Axes) -> None:
        middles = overview.interquartile_means
        for y, (agent, (value, low, high)) in enumerate(middles.items()):
            ax.plot([low, high], [y, y], color=styles[agent]["color"], linewidth=2)
            ax.plot(value, y, "o", color=styles[agent]["color"], ms=4)
        ax.set_yticks(range(len(middles)), [plots.plain(agent)[:32] for agent in middles])
        ax.set(xlabel="normalised regret (IQM)", ylim=(len(middles) - 0.5, -0.5))
        ax.locator_params("x", nbins=4)

    drawn = {
        "curves": ("The mean over benchmarks, with 95% intervals over seeds.", regret),
        "ranks": ("Agents are ranked on each benchmark by their mean regret.", ranks),
        "final": ("The interquartile mean of all runs at the end, with 95% intervals.", final),
    }
    mark = next((each.score.mark for each in overview.benchmarks if each.score.mark), "")
    return {
        name: Plot.of_panel(caption, draw, mark)
        for name, (caption, draw) in drawn.items()
        if name != "ranks" or overview.ranked
    }


def plot(results: Results, name: str = "curves", benchmark: str | None = None) -> Figure:
    """Return one of a report's figures, as a Matplotlib figure to restyle and save.

    Args:
        results: What `compare`, `suite`, `report` or `load_results` returns.
        name: That of the figure's file, such as "curves", "regret", "final" or "front".
        benchmark: With several, the one to draw. By default, the overview of them all.
    """
    each = {found.name: found for found in benchmarks_of(results)}
    styles = palette(list(each.values()))
    if benchmark is not None or len(each) == 1:
        chosen = each[checks.one_of("benchmark", benchmark or next(iter(each)), each)]
        named = of_benchmark(chosen, styles)
        if name not in named:
            for search in of_searches(chosen, styles).values():
                named |= search
    elif overview := Overview.of(list(each.values())):
        named = of_overview(overview, styles)
    else:
        raise ArgumentError(f"no agent ran on every benchmark: name one of {', '.join(each)}")
    return named[checks.one_of("name", name, named)].figure()
