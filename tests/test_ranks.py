import numpy as np
from scipy.stats import rankdata

from nas_gym.ranks import mid_ranks


def test_mid_ranks_are_scipys_less_a_half():
    rng = np.random.default_rng(0)
    for size in range(1, 30):
        values = rng.choice([-np.inf, -1, 0, 0.5, 2, np.inf], size)
        assert mid_ranks(values).tolist() == (rankdata(values) - 0.5).tolist()


def test_values_are_ranked_among_others():
    ranks = mid_ranks(np.array([0, 2, 3, 9]), among=np.array([5, 2, 1, 2]))
    assert ranks.tolist() == [0, 2, 3, 4]
