"""Other libraries' evolution on the same table. Each function returns seconds per proposal."""

import time
from collections.abc import Callable, Sequence

from nas_gym.nb101 import NASBench101

SIZES = [2] * 21 + [3] * 5
Score = Callable[[Sequence[int]], float]


def scorer(data: str) -> Score:
    """A lookup of a few microseconds, so that the peers are timed on their own work."""
    arrays = NASBench101(data).arrays
    shapes, cells, mean = arrays["shapes"], arrays["cells"], arrays["mean-108"]

    def score(choices: Sequence[int]) -> float:
        mask = operations = 0
        for edge in choices[20::-1]:
            mask = 2 * mask + edge
        for operation in choices[:20:-1]:
            operations = 3 * operations + operation
        shape = shapes.item(mask)
        cell = cells.item(shape, operations) if shape >= 0 else -1
        return float(mean.item(cell, 0, 0)) if cell >= 0 else 0.0

    return score


def _timed(propose: Callable[[], object], count: int) -> float:
    for _ in range(110):  # Past the first population, which is only sampled.
        propose()
    start = time.perf_counter()
    for _ in range(count):
        propose()
    return (time.perf_counter() - start) / count


def syne_tune(score: Score) -> float:
    """Its searcher alone, without the scheduler and tuner around it."""
    from syne_tune.config_space import choice
    from syne_tune.optimizer.schedulers.searchers.regularized_evolution import RegularizedEvolution

    space = {f"c{c}": choice(list(range(size))) for c, size in enumerate(SIZES)}
    searcher = RegularizedEvolution(space, population_size=100, sample_size=10, random_seed=0)

    def propose() -> None:
        config = searcher.suggest()
        searcher.on_trial_complete(0, config, -score(list(config.values())))

    return _timed(propose, 10_000)


def pyglove(score: Score) -> float:
    import pyglove as pg

    space = pg.dna_spec(pg.List([pg.oneof(list(range(size))) for size in SIZES]))
    algorithm = pg.evolution.regularized_evolution(
        pg.evolution.mutators.Uniform(seed=0), population_size=100, tournament_size=10, seed=0
    )
    algorithm.setup(space)

    def propose() -> None:
        dna = algorithm.propose()
        algorithm.feedback(dna, score(dna.to_numbers()))

    return _timed(propose, 50)


def optuna(score: Score) -> float:
    """Optuna's own evolutionary sampler is NSGA-II."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = optuna.samplers.NSGAIISampler(population_size=100, seed=0)
    study = optuna.create_study(direction="maximize", sampler=sampler)

    def propose() -> None:
        trial = study.ask()
        choices = [trial.suggest_categorical(f"c{c}", range(size)) for c, size in enumerate(SIZES)]
        study.tell(trial, score(choices))

    return _timed(propose, 300)
