"""Statistics, verdicts, the report page and the papers' experiments."""

import csv
import math
import re
import runpy
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nas_benchmarks import compare, report, reproduce
from nas_benchmarks.experiments import EXPERIMENTS
from nas_benchmarks.reporting import stats
from nas_benchmarks.reporting.claims import Claim

small_lists = st.lists(st.integers(0, 5), min_size=1, max_size=9)


@given(small_lists, small_lists)
def test_the_probability_of_beating_counts_pairs(a, b):
    pairs = [(x > y) + (x == y) / 2 for x in a for y in b]
    assert stats.probability_of_beating(a, b) == pytest.approx(np.mean(pairs))


def test_a_bootstrap_interval_has_the_textbook_width():
    values = np.random.default_rng(0).normal(size=400)
    estimate = stats.mean([*values, math.nan])
    assert estimate.value == pytest.approx(values.mean())
    assert estimate.high - estimate.low == pytest.approx(2 * 1.96 * values.std() / 20, rel=0.07)


@pytest.mark.parametrize(
    ("low", "high", "verdict"),
    [
        (0.1, 0.9, "holds"),
        (-0.1, 0.5, "inconclusive"),
        (1.1, 2, "does not hold"),
        (-2, -1, "does not hold"),
        (0, 0, "inconclusive"),
        (math.nan, math.nan, "inconclusive"),
    ],
)
def test_a_verdict_follows_the_whole_interval(low, high, verdict):
    assert Claim("", "", stats.Estimate((low + high) / 2, low, high), 0, 1).verdict == verdict


def test_the_page_is_self_contained_and_names_stay_text(data, tmp_path):
    names = {"=1+1": "random", "<script>$\\oops$": "evolution"}
    options = {"seeds": 5, "queries": 40, "env_kwargs": {"data": data}}
    results = compare("NB101Bandit-v0", names, out=tmp_path, **options)
    page = (tmp_path / "report.html").read_text()
    assert "<script>" not in page
    assert all(link.startswith("data:") for link in re.findall(r'(?:src|href)="([^"]*)', page))
    for fact in (results.records["=1+1"][0].protocol["checksum"], "NOT an official", "0 to 4"):
        assert fact in page
    with (tmp_path / "summary.csv").open() as file:
        row = next(csv.DictReader(file))
    assert row["agent"] == "'=1+1"
    assert float(row["test"]) == pytest.approx(np.mean([r.test for r in results.records["=1+1"]]))
    with (tmp_path / "curves.csv").open() as file:
        curve = [r for r in csv.DictReader(file) if r["agent"] == "'=1+1" and r["of"] == "test"]
    assert float(curve[-1]["mean"]) == pytest.approx(float(row["test"]))
    assert (tmp_path / "curves.png").stat().st_size > 10_000


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_every_experiment_runs_quickly(name, data, arguments, tmp_path):
    given = {"data": data} if name.startswith("reductions") else {}
    if name == "leaderboard":
        given = {"data": data, "agents": "random,bayes"}
    elif name.removeprefix("evo-nas-") in ("fig4", "fig5", "fig6", "trainers"):
        given = arguments("TextClsWideDeep-v0")
    done = reproduce(name, quick=True, seeds=3, env_kwargs=given, workers=0, out=tmp_path)
    assert all(math.isfinite(claim.estimate.value) for claim in done.claims)
    page = done.page.read_text()
    assert page.count('class="verdict"') == len(done.claims)
    assert done.claims or done.tables
    assert "different protocols" not in page


@pytest.mark.filterwarnings("ignore:.*found in sys.modules")
def test_an_experiment_runs_as_a_module_and_is_redrawn_from_its_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["", "--quick", "--workers=1", f"--out={tmp_path}"])
    runpy.run_module("nas_benchmarks.experiments.evo_nas_fig3", run_name="__main__")
    claims = (tmp_path / "claims.csv").read_text()
    (tmp_path / "claims.csv").unlink()
    assert "Figure 3" in report(tmp_path).page.read_text()
    assert (tmp_path / "claims.csv").read_text() == claims
