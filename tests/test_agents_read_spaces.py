"""Every agent keeps to a space's masks, and takes the order of its choices from the space."""

import json

import gymnasium
import numpy as np
import pytest

import nas_gym
from nas_agents import AGENTS, make_agent
from nas_agents.transfer.folder import load
from nas_benchmarks import search, train
from nas_gym import Int
from nas_gym.fidelity import FidelitySpace
from nas_gym.space import Space
from nas_gym.task import LookupTask

SLOTS = 7


class Permutations(Space):
    """No two choices have the same value, as in 0.6% of uniform rows. Every edit breaks that."""

    def identify(self, choices, rows, keys):
        super().identify(choices, rows & (np.diff(np.sort(choices)) > 0).all(1), keys)

    def possible(self, partial):
        return np.tile((partial[:, :, None] != np.arange(SLOTS)).all(1), SLOTS)


class Sorting(LookupTask):
    def __init__(self, curves=False):
        self.space = Permutations({f"slot{k}": range(SLOTS) for k in range(SLOTS)})
        if curves:
            self.space = FidelitySpace(self.space, [1, 3, 9])

    def evaluate(self, choices, keys, streams, score, cost):
        score[:] = -abs(choices[:, :SLOTS] - np.arange(SLOTS)).sum(1)
        cost[:] = 1 + self.space.fidelity.level(choices)


@pytest.fixture(scope="module")
def sorting():
    nas_gym.register("Sorting-v0", f"{__name__}:Sorting")
    yield "Sorting-v0"
    del gymnasium.registry["Sorting-v0"]


def table_of(folder, names, rows):
    """The arguments of a table of two data sets, with made-up scores."""
    rng = np.random.default_rng(0)
    lines = [",".join(map(str, (name, *row, rng.random()))) for name in "ab" for row in rows]
    (folder / "past.csv").write_text("\n".join([",".join(["set", *names, "score"]), *lines]))
    return {"data": folder / "past.csv", "dataset_column": "set", "choices": ",".join(names)}


@pytest.fixture(scope="module")
def past(tmp_path_factory):
    """A folder that was trained without the masks, on rows that nearly all break them."""
    folder = tmp_path_factory.mktemp("past")
    rows = np.random.default_rng(0).integers(SLOTS, size=(60, SLOTS))
    table = table_of(folder, Sorting().space.names, rows)
    train("NASTable-v0", env_kwargs=table, steps=0, out=folder / "trained")
    return str(folder / "trained")


MASKED = [
    *((name, {}, {"curves": name == "asha"}) for name in AGENTS),
    ("reinforce", {"policy": "rnn"}, {"curves": True}),
    ("evolution", {"mutation": "resample"}, {}),
    *((name, {}, {"reduction": "box"}) for name in ("random", "ppo")),
    *((name, {}, {"reduction": "sequence"}) for name in ("random", "reinforce", "ppo")),
    ("ppo", {}, {"curves": True}),
]


@pytest.mark.parametrize(("name", "settings", "arguments"), MASKED, ids=str)
def test_every_proposal_obeys_the_masks(name, settings, arguments, sorting, request):
    if name in ("portfolio", "learned"):
        settings = {"trained": request.getfixturevalue("past")}
    agent = make_agent(name, **settings)
    record = search(sorting, agent, proposals=40, keep="proposals", env_kwargs=arguments)
    assert record.history["valid"].all()
    assert len(np.unique(record.history["choices"], axis=0)) >= 20


def proposals(name, space, count):
    """The ranks of the first choice's values, in a search that is best at rank 3."""
    searcher = make_agent(name).start(space, seed=1)
    found = []
    for _ in range(count):
        proposal = searcher.ask()
        found.append(space.ranks[proposal.choices[0]])
        searcher.tell(proposal, -abs(found[-1] - 3.1) - proposal.values["other"])
    return found


@pytest.mark.parametrize("name", ["reinforce", "pqt", "evolution", "nsga2", "local", "bayes"])
def test_the_space_says_which_choices_are_ordered(name):
    numbers, words, other = range(30), [f"w{k}" for k in range(30)], {"other": Int(0, 99)}

    def run(values, ordered):
        return proposals(name, Space({"x": values, **other}, ordered={"x": ordered}), 40)

    assert run(numbers, True) == run(words, True) != run(numbers, False) == run(words, False)


@pytest.mark.parametrize("name", ["reinforce", "pqt", "evolution", "nsga2", "local"])
def test_a_shuffled_list_of_numbers_is_searched_in_its_order(name):
    class StartsAlike(Space):
        def sample(self, streams, rows, choices):
            super().sample(streams, rows, choices)
            choices[rows, 0] = self.by_rank[choices[rows, 0]]

    shuffled = np.random.default_rng(0).permutation(30).tolist()
    spaces = [StartsAlike({"x": each, "other": Int(0, 99)}) for each in (range(30), shuffled)]
    assert proposals(name, spaces[0], 60) == proposals(name, spaces[1], 60)


def test_a_trained_folder_keeps_the_order_that_it_was_trained_with(tmp_path):
    rows = [(depth, op) for depth in range(4) for op in "xyz"]
    table = table_of(tmp_path, ["depth", "op"], rows)
    trained = train("NASTable-v0", env_kwargs=table, agent="portfolio", out=tmp_path / "new")
    labels = Space({"depth": range(4), "op": list("xyz")}, ordered={"depth": False, "op": True})
    assert trained.ordered_in(labels) == ["depth"]

    manifest = json.loads((tmp_path / "new" / "trained.json").read_text())
    del manifest["ordered"]
    (tmp_path / "new" / "trained.json").write_text(json.dumps(manifest | {"format": 1}))
    assert load("portfolio", tmp_path / "new").ordered_in(labels) == ["depth"]
