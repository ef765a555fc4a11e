"""The verdicts on the Evo-NAS paper's text claims, from made-up results whose answer is known."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from nas_benchmarks.experiments import evo_nas_text

NOISE = np.array([-2, -1, 0, 1, 2]) / 10_000


def searches(tests, queries=200, budget="queries"):
    protocol = {"budget": {budget: 1}}
    counts = np.broadcast_to(queries, len(tests))
    pairs = zip(tests, counts, strict=True)
    return [
        SimpleNamespace(
            queries=n,
            protocol=protocol,
            history={"queries": np.array([n]), "test": np.array([test])},
            improving=lambda: np.array([0]),
        )
        for test, n in pairs
    ]


def named(groups):
    """From records by agent and data set, to the labelled groups that a run gives."""
    for (agent, benchmark), records in groups.items():
        for record in records:
            record.agent, record.benchmark = agent, benchmark
    return {" on ".join(key): records for key, records in groups.items()}


def study(**datasets):
    agents = ("Neural", "Evolutionary", "Evo-NAS", "Random")
    return named(
        {
            (agent, name): searches(mean + NOISE)
            for name, means in datasets.items()
            for agent, mean in zip(agents, means, strict=False)
        }
    )


def test_figure_4_is_judged_on_each_data_set_and_over_them_all():
    groups = study(a=(0.80, 0.84, 0.83, 0.79), b=(0.90, 0.90, 0.90, 0.90))
    claims = evo_nas_text.judge_fig4(groups)
    assert [claim.estimate.value for claim in claims] == pytest.approx([3, -1, 0, 0, 1.5, -0.5])
    assert [claim.verdict == "holds" for claim in claims] == [True, False, True, True, True, False]
    assert [claim.says for claim in claims[-2:]] == ["better", "better"]
    peer = stats.ttest_ind(86.5 + 100 * NOISE, 85 + 100 * NOISE, equal_var=False)
    assert list(claims[-2].estimate)[1:] == pytest.approx(list(peer.confidence_interval()))

    (rows,) = evo_nas_text.against_random(groups).values()
    assert [row["data set"] for row in rows] == ["a", "b", "all"]
    assert [float(row["Evo-NAS"].split()[0]) for row in rows] == [4, 0, 2]


def test_a_run_of_figure_4_that_began_without_random_search_stays_so():
    given = {"dataset": "a"}
    assert "Random on a" not in evo_nas_text.methods_fig4(given)
    assert (
        evo_nas_text.methods_fig4(evo_nas_text.settle_fig4(given))["Random on a"].env_kwargs
        == given
    )
    assert len(evo_nas_text.tables_fig4(study(a=(0.8, 0.8, 0.8)))) == 2


@pytest.mark.parametrize(("budget", "gains"), [("minutes", [50, 0]), ("queries", [])])
def test_the_number_of_trials_is_judged_only_if_the_budget_leaves_it_free(budget, gains):
    usual = np.array([98, 100, 100, 100, 102])
    groups = {
        (agent, "a"): searches(0.8 + NOISE, usual * more, budget)
        for agent, more in (("Neural", 1), ("Evolutionary", 1.5), ("Evo-NAS", 1))
    }
    claims = [c for c in evo_nas_text.judge_fig4(named(groups)) if "fast models" in c.text]
    assert [claim.estimate.value for claim in claims] == pytest.approx(gains)


def test_pqt_is_compared_with_reinforce_over_the_data_sets():
    means = {
        ("PQT", "a"): 0.8,
        ("REINFORCE", "a"): 0.7,
        ("PQT", "b"): 0.9,
        ("REINFORCE", "b"): 0.94,
    }
    (claim,) = evo_nas_text.judge_trainers(
        named({k: searches(mean + NOISE) for k, mean in means.items()})
    )
    assert (claim.estimate.value, claim.verdict) == (pytest.approx(3), "holds")


def test_figure_5_compares_moving_averages_early_and_at_the_end():
    trials = np.arange(200)
    curves = {"Random": 0 * trials, "Evolutionary": trials >= 0, "Neural": trials >= 150}
    curves["Evo-NAS"] = 2 * (trials >= 175)
    groups = {
        (agent, "a"): [
            SimpleNamespace(queries=200, history={"score": 0.5 + curve / 100 + noise})
            for noise in NOISE
        ]
        for agent, curve in curves.items()
    }
    effects = [claim.estimate.value for claim in evo_nas_text.judge_fig5(named(groups))]
    assert effects == pytest.approx([1, 0, 1, 0], abs=1e-9)
