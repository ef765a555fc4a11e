"""The full space, against values from the official API. These need NAS_GYM_TEST_DATA."""

import json

import gymnasium as gym
import numpy as np
import pytest

from nas_benchmarks import compare
from nas_gym import ArgumentError
from nas_gym.nb101 import NASBench101, cell_hash, decode


@pytest.fixture(scope="module")
def measured(reference):
    return dict(np.load(reference / "data/nb101/measured.npz"))


@pytest.fixture(scope="module")
def lookups(reference):
    return dict(np.load(reference / "data/nb101/official_lookups.npz"))


def test_the_table_has_the_official_hashes(standin, measured):
    table = NASBench101(standin)
    assert table.hashes() == [row.tobytes().hex() for row in measured["hash"]]
    assert len(table) == 423_624
    assert not table.official


def test_every_encoding_resolves_as_in_the_official_api(standin, lookups, measured):
    envs = gym.make_vec("NB101Bandit-v0", 20_000, data=standin)
    envs.reset(seed=0)
    info = envs.step(lookups["choices"])[4]
    valid = lookups["row"] >= 0
    np.testing.assert_array_equal(info["valid"], valid)
    keys = np.zeros(20_000, np.int64)
    envs.search_space.identify(info["choices"], np.ones(20_000, bool), keys)
    np.testing.assert_array_equal(keys, lookups["row"])
    tests = envs.episodes.task.test(info["choices"][valid])
    np.testing.assert_allclose(tests, measured["test_correct"][keys[valid]] / 3 / 9984, atol=1e-6)


def test_our_hash_is_the_official_one(lookups, measured):
    for choices, row in zip(lookups["choices"][:1500], lookups["row"], strict=False):
        if row < 0:
            with pytest.raises(ArgumentError, match="invalid"):
                decode(choices)
        else:
            assert cell_hash(*decode(choices)) == measured["hash"][row].tobytes().hex()


def test_a_cell_has_the_official_fields(standin, reference):
    ((key, official),) = json.loads((reference / "data/nb101/first_cell.json").read_text()).items()
    fixed = official["fixed"]
    cell = NASBench101(standin).lookup(fixed["module_adjacency"], fixed["module_operations"])
    assert (cell.hash, cell.trainable_parameters) == (key, fixed["trainable_parameters"])
    assert cell.matrix.tolist() == fixed["module_adjacency"]
    assert cell.operations == fixed["module_operations"]
    assert official["computed"]["108"][0].keys() <= cell.runs[108][0].keys()


@pytest.mark.parametrize(("sampler", "error"), [("cells", 6.43), ("encodings", 6.32)])
def test_random_search_has_the_known_error_at_150_queries(standin, sampler, error):
    arguments = {"data": standin, "sampler": sampler}
    results = compare("NB101Bandit-v0", ["random"], seeds=2000, queries=150, env_kwargs=arguments)
    found = 100 * (1 - np.mean([record.test for record in results.records["random"]]))
    assert found == pytest.approx(error, abs=0.025)


@pytest.mark.parametrize(
    ("env_id", "agent", "seeds"),
    [("NB101Bandit-v0", "evolution", 16), ("NB101Editor-v0", "reinforce", 16)],
)
def test_learning_agents_beat_random_search_at_equal_cost(standin, env_id, agent, seeds):
    def scores(env_id, agent, seeds):
        results = compare(env_id, [agent], seeds=seeds, cost=2e6, env_kwargs={"data": standin})
        return np.mean([record.score for record in results.records[agent]])

    assert scores(env_id, agent, seeds) > scores("NB101Bandit-v0", "random", 100) + 0.001
