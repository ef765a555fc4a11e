"""Intervals keep their level, and statistics agree with other libraries'."""

import numpy as np
import pytest

from nas_benchmarks.reporting.hypervolume import growing, hypervolume


@pytest.mark.parametrize("objectives", [2, 3, 4])
def test_hypervolume_agrees_with_moocore(objectives):
    moocore = pytest.importorskip("moocore")
    rng, reference = np.random.default_rng(objectives), np.full(objectives, 0.9)
    for digits in (1, 9):  # With ties and repeats, and without.
        points = rng.random((40, objectives)).round(digits)
        expected = [moocore.hypervolume(points[:k], ref=reference) for k in (1, 7, 40)]
        assert growing(points, reference, [0, 1, 7, 40]) == pytest.approx([0, *expected])
        assert hypervolume([*points, points[0] * np.nan], reference) == pytest.approx(expected[-1])
    assert hypervolume([], reference) == 0
