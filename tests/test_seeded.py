"""A seed gives the search that it gave before. After a change that is meant to alter one, run:

python tests/test_seeded.py
"""

import json
import sys
import tempfile
import zlib
from pathlib import Path

import numpy as np
import pytest

import tfrecords
from nas_agents import make_agent
from nas_benchmarks import compare

RELEASED = Path(__file__).with_name("released")
PINS = Path(__file__).with_name("seeded.json")
sys.path.append(str(RELEASED))
from made_up import curved, ranged  # noqa: E402

BANDIT_ONLY = ["pqt", "evolution", "evo-nas", "local"]
SEEDED = [
    *(("bandit", name, {}) for name in BANDIT_ONLY),
    *(
        (reduction, name, {})
        for reduction in ("bandit", "editor", "tree", "sequence")
        for name in ("random", "reinforce", "ppo")
    ),
    ("bandit", "bayes", {}),
    ("bandit", "reinforce", {"policy": "latent"}),
    ("editor", "reinforce", {"policy": "mlp"}),
    ("bandit", "evo-nas", {"trainer": "reinforce"}),
]


def pins(reduction, name, settings, data):
    """The settings, and a checksum of every proposal of two seeds, on each kind of lookup task."""
    found = {}
    for env_id, arguments in (
        ("CountSeq-v0", {"n": 5}),
        ("NB101Bandit-v0", {"data": data, "noise": "run"}),
        ("NASTable-v0", {"data": RELEASED / "format-1" / "table.csv"}),
    ):
        if name == "ppo" and env_id == "NASTable-v0":
            continue
        options = {"env_kwargs": arguments | {"reduction": reduction}, "keep": "proposals"}
        if env_id == "NASTable-v0":
            options["env_kwargs"]["choices"] = "op,width,rate"
        agent, count = make_agent(name, **settings), 14 if name == "bayes" else 120
        (records,) = compare(env_id, [agent], seeds=2, proposals=count, **options).records.values()
        found[env_id] = pin(records)
    return found


def pin(records):
    columns = [r.history[key] for r in records for key in ("choices", "score", "cost")]
    numbers = np.concatenate([column.ravel() for column in columns]).round(6)
    return {"checksum": zlib.crc32(numbers.tobytes()), "settings": records[0].settings}


CURVES = {
    "data": RELEASED / "format-2" / "curves.csv",
    "fidelity": "epoch",
    "cost": "seconds",
    "metrics": "latency",
}
FEATURES = {
    "ranges": (ranged, {}, {}),
    "limit": (ranged, {"limit": "size<=30"}, {}),
    "objectives": (ranged, {"objectives": "score,size"}, {}),
    "start": (ranged, {}, {"start": [{"rate": 0.01, "width": 32, "optimizer": "adam"}]}),
    "epochs": (curved, {}, {}),
    "curves": ("NASTable-v0", CURVES, {}),
    "simulated": ("NASTable-v0", CURVES | {"limit": "latency<=4"}, {"simulate": 3}),
}
SEEDED_FEATURES = [
    (feature, name)
    for feature in FEATURES
    for name in ("random", "evolution", "local", "reinforce", "nsga2", "bayes", "asha")
    if name != "asha" or feature in ("epochs", "curves", "simulated")
]


def feature_pin(feature, name):
    """The same for a search with one of the features."""
    env, arguments, options = FEATURES[feature]
    options = options | {"proposals": 10 if name == "bayes" else 40, "keep": "proposals"}
    results = compare(env, [name], seeds=2, env_kwargs=arguments, workers=0, **options)
    return pin(results.records[name])


def assert_same_search(now, then, agent):
    """Among candidates that it holds equal, `bayes` picks by rounding, which varies by machine."""
    assert now["settings"] == then["settings"]
    assert now["checksum"] == then["checksum"] or agent == "bayes"


@pytest.mark.parametrize("case", SEEDED, ids=str)
def test_a_seed_gives_the_same_search(case, data):
    pinned = json.loads(PINS.read_text())[str(case)]
    for env_id, now in pins(*case, data).items():
        assert_same_search(now, pinned[env_id], case[1])


@pytest.mark.parametrize("case", SEEDED_FEATURES, ids=str)
def test_a_seed_gives_the_same_search_with_each_feature(case):
    assert_same_search(feature_pin(*case), json.loads(PINS.read_text())[str(case)], case[1])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        small = Path(folder, "small.tfrecord")
        small.write_bytes(b"".join(tfrecords.records(5)))
        found = {str(case): pins(*case, small) for case in SEEDED}
    found |= {str(case): feature_pin(*case) for case in SEEDED_FEATURES}
    lines = ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in found.items())
    PINS.write_text(f"{{\n{lines}\n}}\n")
