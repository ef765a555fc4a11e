"""Our agents beside other libraries and plain PyTorch loops, on one core each."""

from collections.abc import Iterator
from statistics import mean, median
from typing import Any

import eager
import one_search
import peers
from measure import Row, faster, one_core

from nas_benchmarks import compare


def per_proposal(env_id: str, agent: Any, seeds: int | list[int], **options: Any) -> float:
    results = compare(env_id, {"it": agent}, seeds=seeds, **options)
    return results.search_seconds["it"] / sum(r.proposals for r in results.records["it"])


def rows(data: str) -> Iterator[Row]:
    """Each peer runs before and after us, to even out changes in the machine's speed."""
    score, table = peers.scorer(data), {"env_kwargs": {"data": data}}
    with one_core():
        before = peers.syne_tune(score)
        study = per_proposal("NB101Bandit-v0", "evolution", 1000, **table)
        single = per_proposal("NB101Bandit-v0", "evolution", 1, **table)
        syne_tune = mean([before, peers.syne_tune(score)])
        work = "Evolution, per proposal, 1,000 seeds"
        yield faster(work, study, "Syne Tune", syne_tune, "100x")
        work = "Evolution, per proposal, one seed"
        yield faster(work, single, "Syne Tune", syne_tune, "2x")
        yield faster(work, single, "PyGlove", peers.pyglove(score))
        yield faster(work, single, "Optuna NSGA-II", peers.optuna(score))

        eager.editor_reinforce(score, episodes=20)
        before = eager.editor_reinforce(score)
        ours = per_proposal("NB101Editor-v0", "reinforce", 1000, proposals=2000, **table)
        single = per_proposal("NB101Editor-v0", "reinforce", 1, proposals=2000, **table)
        theirs = mean([before, eager.editor_reinforce(score)])
        yield faster("Editor REINFORCE, per episode, 1,000 seeds", ours, "PyTorch", theirs, "200x")
        yield faster("Editor REINFORCE, per episode, one seed", single, "PyTorch", theirs)

        eager.evo_nas(trials=10)
        before = eager.evo_nas()
        ours = per_proposal("CountSeq-v0", "evo-nas", 20, proposals=1000)
        single = per_proposal("CountSeq-v0", "evo-nas", 1, proposals=1000)
        theirs = mean([before, eager.evo_nas()])
        yield faster("Evo-NAS with PQT, per trial, 20 seeds", ours, "PyTorch", theirs, "5x")
        yield faster("Evo-NAS with PQT, per trial, one seed", single, "PyTorch", theirs)


def bayes(data: str) -> Iterator[Row]:
    with one_core():
        for env_id, arguments in (("NB101Bandit-v0", {"data": data}), ("NBGraph-v0", {})):
            options: dict[str, Any] = {"queries": 150, "env_kwargs": arguments}
            per_proposal(env_id, "bayes", 1, **options)
            work = f"bayes, per proposal to 150 queries, one seed, {env_id}"
            ours = mean(per_proposal(env_id, "bayes", [seed], **options) for seed in range(4))
            for peer, seeds in (("tpe", 4), ("optuna-gp", 1)):
                yield faster(work, ours, peer, per_proposal(env_id, peer, seeds, **options))


def ranges(_: str) -> Iterator[Row]:
    with one_core():
        for mixed, name in ((False, "six ranges"), (True, "six ranges and two lists")):
            turns = [(one_search.bayes(mixed, k), one_search.tpe(mixed, k)) for k in range(6)][1:]
            ours, theirs = (median(each) / one_search.TRIALS for each in zip(*turns, strict=True))
            yield faster(f"bayes, per trial of one search on {name}", ours, "TPE", theirs, "5x")
