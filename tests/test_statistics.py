"""Intervals keep their level, and statistics agree with other libraries'."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats as scipy_stats

from nas_benchmarks.reporting import stats
from nas_benchmarks.reporting.curves import growing, hypervolume
from nas_benchmarks.reporting.estimates import Claim, Estimate, digits_for, number

small_lists = st.lists(st.integers(0, 5), min_size=1, max_size=9)


def coverage(estimate, truth, trials=1500):
    rng = np.random.default_rng(0)
    return np.mean([(e := estimate(rng)).low <= truth <= e.high for _ in range(trials)])


@pytest.mark.parametrize("seeds", [3, 5, 10])
def test_intervals_of_means_and_differences_keep_their_level(seeds):
    def gap(rng):
        return stats.difference(rng.normal(3, 1, seeds), rng.normal(1, 3, seeds))

    assert 0.935 < coverage(lambda rng: stats.mean(rng.normal(3, 2, seeds)), 3) < 0.965
    assert 0.925 < coverage(gap, 2) < 0.975


@pytest.mark.parametrize("shared", [0, 1], ids=["independent", "correlated"])
def test_intervals_across_benchmarks_keep_their_level(shared, monkeypatch):
    monkeypatch.setattr(stats, "RESAMPLES", 50)

    def runs(rng):
        return rng.normal(size=(4, 6)) + shared * rng.normal(size=(4, 1))

    assert coverage(lambda rng: stats.interquartile_mean(runs(rng)), 0, 300) > 0.92
    chance = coverage(lambda rng: stats.probability_of_improvement(runs(rng), runs(rng)), 0.5, 300)
    assert chance > 0.92


def test_intervals_are_scipys():
    a, b = np.random.default_rng(0).normal(size=(2, 6))
    _, *ends = stats.mean([*a, math.nan])
    assert ends == pytest.approx(scipy_stats.ttest_1samp(a, 0).confidence_interval())
    _, *ends = stats.difference(a, b[:4])
    welch = scipy_stats.ttest_ind(a, b[:4], equal_var=False)
    assert ends == pytest.approx(welch.confidence_interval())
    assert stats.mean(1e200 * a).high == pytest.approx(1e200 * stats.mean(a).high)


def test_skewed_or_tied_scores_are_marked_and_normal_ones_seldom():
    assert stats.mean([0.9, 0.91, 0.9, 0.92, 0.1]).text().endswith("]†")
    assert stats.mean([0.1] * 3).text() == "0.1§"
    assert stats.difference([1, 2, 3], [5, 5, 5, 5, 6]).caution == "tied"
    for seeds in (3, 4, 5, 10):
        samples = np.random.default_rng(0).normal(size=(500, seeds))
        assert np.mean([bool(stats.caution(sample)) for sample in samples]) < 0.08


def test_spreads_and_tails_as_means():
    values = np.random.default_rng(0).normal(size=(20, 3))
    assert stats.spread_terms(values).mean() == pytest.approx(values.std())
    tied = np.array([0.0] + [1.0] * 14 + [2.0] * 5)
    assert stats.tail_terms(tied, 0.1).mean() == pytest.approx(0.5)
    assert np.ptp(stats.tail_terms(tied, 0.1)) > 0
    assert stats.gain([2, 8], [1, 4]).value == pytest.approx(100)


def test_all_that_cannot_be_told_from_the_best_are_best():
    noise = np.array([-1, -0.5, 0, 0.5, 1])
    samples = {"top": 10 + noise, "near": 9.5 + noise, "far": 5 + noise, "wild": 5 + 20 * noise}
    assert stats.as_good_as_best(samples) == {"top", "near", "wild"}
    assert stats.as_good_as_best({"a": [1] * 9, "b": [1] * 9, "c": [0] * 9}) == {"a", "b"}
    assert stats.as_good_as_best({"a": [1], "b": [0]}) == set()
    assert stats.as_good_as_best(samples | {"once": [99]}) == {"top", "near", "wild"}
    assert stats.as_good_as_best(samples | {"two": [0, 8]}) == {"top", "near", "wild"}
    assert stats.holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])


def test_the_rank_test_counts_signs():
    gaps = np.array([1, 2, -3, 4, 5, 6, 7])
    sums = [np.abs(gaps) @ signs for signs in itertools.product((-1, 1), repeat=7)]
    expected = np.mean(np.abs(sums) >= gaps.sum())
    assert stats.signed_rank_test(np.append(gaps, 0), np.zeros(8)) == pytest.approx(expected)
    assert stats.signed_rank_test(gaps, gaps) == 1


@given(small_lists, small_lists)
def test_the_probability_of_beating_counts_pairs(a, b):
    pairs = [(x > y) + (x == y) / 2 for x in a for y in b]
    assert stats.probability_of_beating(a, b) == pytest.approx(np.mean(pairs))


@pytest.mark.parametrize("shape", [(5, 3), (10, 7), (30, 5)])
def test_statistics_agree_with_rliable(shape):
    metrics = pytest.importorskip("rliable.metrics")
    a, b = np.random.default_rng(0).exponential(size=(2, *shape)).round(1)
    assert stats.interquartile_mean(a).value == pytest.approx(metrics.aggregate_iqm(a))
    expected = metrics.probability_of_improvement(a, b)
    assert stats.probability_of_improvement(a, b).value == pytest.approx(expected)


@pytest.mark.parametrize("objectives", [2, 3, 5, 7])
def test_hypervolume_agrees_with_inclusion_and_exclusion(objectives):
    rng, reference = np.random.default_rng(objectives), np.full(objectives, 0.9)

    def volume(points):
        sets = (each for k in range(len(points)) for each in itertools.combinations(points, k + 1))
        return -sum((-1) ** len(s) * (reference - np.max(s, 0)).clip(0).prod() for s in sets)

    for digits in (1, 9):  # With ties and repeats, and without.
        points = rng.random((9, objectives)).round(digits)
        expected = [0, *(volume(points[:k]) for k in (1, 4, 9))]
        found = growing(points, reference, [0, 1, 4, 9])
        assert found == pytest.approx(expected, rel=1e-9 if objectives <= 5 else 0.05)
        assert hypervolume([*points, points[0] * np.nan], reference) == found[-1]
    assert hypervolume([], reference) == 0


@pytest.mark.parametrize(
    ("low", "high", "difference", "verdicts"),
    [
        (0.06, 0.9, "better", "+ - - - +"),
        (0.001, 0.004, "equal", "- + - + +"),
        (-0.043, -0.033, "equal", "- + - + +"),
        (-2, -1, "worse", "- - + + -"),
        (0.04, 0.07, "inconclusive", "? ? - ? +"),
        (-1, 1, "inconclusive", "? ? ? ? ?"),
        (0.4, 0.4, "inconclusive", "? ? ? ? ?"),
        (math.nan, math.nan, "inconclusive", "? ? ? ? ?"),
    ],
)
def test_one_margin_decides_every_kind_of_claim(low, high, difference, verdicts):
    words = {"+": "holds", "-": "does not hold", "?": "inconclusive"}
    kinds = ("better", "equal", "worse", "no better", "no worse")
    for says, verdict in zip(kinds, verdicts.split(), strict=True):
        claim = Claim("", "", Estimate((low + high) / 2, low, high), says, 0.05)
        assert (claim.difference, claim.verdict) == (difference, words[verdict])


@pytest.mark.parametrize(
    ("estimate", "text"),
    [
        (Estimate(1.23e-6), "1.23e-06"),
        (Estimate(1.23e-6, 1.11e-6, 1.35e-6), "1.23e-06 [1.11e-06, 1.35e-06]"),
        (Estimate(0.943176, 0.94202, 0.94433), "0.9432 [0.9420, 0.9443]"),
        (Estimate(1000.00123, 1000.001, 1000.00146), "1000.00123 [1000.00100, 1000.00146]"),
        (Estimate(-0.00001, -0.007, 0.006), "0.0000 [-0.0070, 0.0060]"),
        (Estimate(3e29, -2e29, 8e29), "3.0e+29 [-2.0e+29, 8.0e+29]"),
        (Estimate(math.nan), "-"),
    ],
)
def test_a_figure_shows_the_digits_that_matter(estimate, text):
    assert estimate.text() == text


def test_close_values_get_the_digits_that_part_them():
    values = [0.99999991, 0.99999994, None]
    assert [number(x, digits_for(values)) for x in values] == ["0.99999991", "0.99999994", "-"]
