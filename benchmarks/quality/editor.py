"""`meta-editor` beside its targets, and the tuning of `climb`.

    python benchmarks/quality/editor.py tune DOWNLOADS
    python benchmarks/quality/editor.py shares [RUN]
    python benchmarks/quality/editor.py last-edit DOWNLOADS

With a RUN of the leaderboard, its agents, such as other weights, take the place of `meta-editor`.
"""

from collections.abc import Mapping, Sequence

import click
import gymnasium as gym
import numpy as np

from nas_agents import Agent, make_agent
from nas_agents.climb import Climb, Rule
from nas_agents.meta.editor_network import Policy
from nas_agents.meta.editor_training import TASKS
from nas_agents.meta_editor import TEMPERATURE, MetaEditor
from nas_benchmarks import Leaderboard, leaderboard, load_results
from nas_benchmarks.ranking.controls import UntrainedEditor
from nas_benchmarks.ranking.standings import Standings
from nas_benchmarks.reporting.stats import Floats
from nas_gym.meta.editor import Editor
from nas_gym.wrappers import wrap_search

QUERIES = 50
FIRST_SEED = 1000  # The leaderboard's seeds are below this.
FIRST_GUESS = Rule(5.0, 12.0, 0.3, 1.0, 0.5, 0.3, 0.5, 0.5, 0.2, 0.3, 0.5, 0.1)
GENERATIONS = 10
POPULATION = 14
ELITE = 4
FLOOR = 0.001  # Added to both regrets of a benchmark's ratio, since either may be 0.
FIVE_TABLES = (
    *("NB201 cifar10", "NB201 cifar100", "NB201 imagenet"),
    *("HPOLib protein_structure", "HPOLib slice_localization"),
)
OTHERS = ("climb", "optuna-gp", "tpe", "evolution", "bananas", "bayes", "random")


@click.group(help=__doc__)
def main() -> None:
    pass


def _generated_regret(agent: Climb, seeds: Sequence[int]) -> float:
    """Return the mean regret on the tasks that `meta-editor` trains on."""
    envs = gym.make_vec(
        "LearnToSearch-v1", len(seeds), reduction="editor", tasks=TASKS, queries=QUERIES, copy=False
    ).unwrapped
    envs.reset(seed=list(seeds))  # type: ignore[arg-type]
    searches = envs.searches  # type: ignore[attr-defined]
    searches.editor.stop_showing()
    act = agent.policy(searches.editor, seeds, None)
    running = np.ones(len(seeds), np.bool_)
    while running.any():
        searches.step(act(running), running)
        running &= ~searches.done
    best = searches.editor.memory.gains[:, :QUERIES].max(1)
    return float(searches.pool.regrets(best).mean())


@main.command()
@click.argument("downloads")
def tune(downloads: str) -> None:
    """Tune the constants of `climb` by the cross-entropy method, with new seeds each generation.

    The loss is its regret as a share of random search's, averaged over four families.
    """
    lcbench = ("Fashion-MNIST", "higgs", "covertype", "vehicle")
    families = [
        [gym.make_vec("NB201-v0", 256, dataset="cifar100", data=downloads)],
        [gym.make_vec("NBGraph-v0", 96, dataset=name) for name in ("cora", "citeseer")],
        [gym.make_vec("LCBench-v0", 8, dataset=name, data=downloads) for name in lcbench],
    ]

    def regrets(agent: Agent, first: int) -> list[Floats]:
        found = []
        for family in families:
            means = []
            for envs in family:
                searches = wrap_search(envs, queries=QUERIES)
                agent.search_batch(searches, range(first, first + envs.num_envs))  # type: ignore[attr-defined]
                means.append(np.mean([record.regret for record in searches.search.records()]))
            found.append(np.array(means))
        return found

    agent = Climb()
    agent.rule = Rule()._replace(start=QUERIES + 0.0)
    blind_generated = _generated_regret(agent, range(FIRST_SEED, FIRST_SEED + 1024))
    draws = [regrets(make_agent("random"), FIRST_SEED * k) for k in range(1, 21)]
    blind = [np.mean(family, 0) for family in zip(*draws, strict=True)]
    generator = np.random.default_rng(0)
    mean = np.log(FIRST_GUESS)
    deviation = np.full(len(mean), 0.7)
    for generation in range(GENERATIONS):
        first = FIRST_SEED * (generation + 1)
        candidates = mean + deviation * generator.normal(size=(POPULATION, len(mean)))
        candidates[0] = mean
        losses = []
        for candidate in candidates:
            agent.rule = Rule(*np.exp(candidate).tolist())
            pairs = zip(regrets(agent, first), blind, strict=True)
            shares = [np.mean(ours / theirs) for ours, theirs in pairs]
            shares.append(_generated_regret(agent, range(first, first + 192)) / blind_generated)
            losses.append(np.mean(shares))
        elite = candidates[np.argsort(losses)[:ELITE]]
        mean += 0.7 * (elite.mean(0) - mean)
        deviation += 0.3 * (elite.std(0) - deviation)
        print(f"{losses[0]:.3f} then", Rule(*np.exp(mean).round(2).tolist()), flush=True)


@main.command()
@click.argument("run", required=False)
def shares(run: str | None) -> None:
    """Print ratios of mean regrets at 10, 25, 50 and 100 queries, with 95% intervals over seeds."""
    standings = Standings.stored()
    labels = ["meta-editor"]
    if run is not None:
        stored = standings
        standings, _ = Standings.of(load_results(run)).beside(stored)
        labels = [label for label in standings.agents if label not in stored.agents]
    board = Leaderboard(standings)
    families = board.families(board.counted)
    held_out = board.families(board.held_out)

    def resampled(agent: str, name: str) -> Floats:
        """The first row is of the seeds as they are."""
        regrets = standings.agents[agent][name].at_marks
        draws = np.random.default_rng(0).integers(len(regrets), size=(1000, len(regrets)))
        draws[0] = np.arange(len(regrets))
        means: Floats = regrets[draws].mean(1)
        return means

    def pooled(agent: str, other: str, over: Mapping[str, Sequence[str]]) -> Floats:
        """Average each benchmark's ratio within its family, and then over the families."""

        def ratio(name: str) -> Floats:
            return (resampled(agent, name) + FLOOR) / (resampled(other, name) + FLOOR)

        means: Floats = np.mean([np.mean(list(map(ratio, each)), 0) for each in over.values()], 0)
        return means

    def mean_regret(agent: str) -> Floats:
        each = [np.mean([resampled(agent, k) for k in names], 0) for names in families.values()]
        means: Floats = np.mean(each, 0)
        return means

    def show(title: str, ratios: Floats) -> None:
        low, high = np.quantile(ratios[1:], [0.025, 0.975], axis=0)
        texts = (f"{ratios[0, k]:.2f} [{low[k]:.2f}, {high[k]:.2f}]" for k in range(len(low)))
        print(f"| {title} |", " | ".join(texts), "|")

    for agent in (*labels, *OTHERS[:-1]):
        five = [resampled(agent, name) / resampled("random", name) for name in FIVE_TABLES]
        show(f"{agent} over random, on five tables", np.mean(five, 0))
    for agent in labels:
        for other in OTHERS:
            show(f"{agent} over {other}, pooled", pooled(agent, other, families))
            show(f"{agent} over {other}, pooled, held out", pooled(agent, other, held_out))
            show(f"{agent} over {other}, of the means", mean_regret(agent) / mean_regret(other))


class _WithoutTheRule(MetaEditor):
    def policy(self, editor: Editor, seeds: Sequence[int], settings: object) -> Policy:
        return Policy(self.network(), editor, seeds, TEMPERATURE)


class _UntrainedWithTheRule(UntrainedEditor):
    def policy(self, editor: Editor, seeds: Sequence[int], settings: object) -> Policy:
        editor.finishes = True
        return super().policy(editor, seeds, settings)


@main.command()
@click.argument("downloads")
@click.option("--seeds", default=20)
def last_edit(downloads: str, seeds: int) -> None:
    """Print what `meta-editor` owes to its one hand-written rule, which only LCBench calls on."""
    agents: dict[str, Agent] = {
        "without the rule": _WithoutTheRule(),
        "the rule alone": _UntrainedWithTheRule(),
    }
    print(leaderboard(agents, families=["LCBench-v0"], seeds=seeds, downloads=downloads))


if __name__ == "__main__":
    main()
