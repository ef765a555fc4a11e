"""meta-editor, its training, and the controls that it is judged beside."""

import gymnasium as gym
import numpy as np
import pytest

from nas_agents import make_agent
from nas_agents.meta.editor_network import EditorNetwork, Policy
from nas_benchmarks import compare, search, suite, train
from nas_benchmarks.ranking import controls
from nas_gym import Float, Objective

pytestmark = pytest.mark.usefixtures("no_report")
ROWS = 12
EVERY = np.ones(ROWS, bool)


def test_the_gradient_is_that_of_the_log_probability():
    tasks = [("Generated-v0", {"plateaus": 0.3})]
    envs = gym.make_vec("LearnToSearch-v1", ROWS, reduction="editor", tasks=tasks)
    envs.reset(seed=0)
    editor = envs.unwrapped.searches.editor
    network = EditorNetwork.untrained(0)
    network.weights[-2:] *= 10  # Or the logits are too flat to pass much back.
    walker = Policy(network, editor, range(ROWS))
    for _ in range(12):
        envs.step(np.zeros(ROWS, int))
    direction = np.random.default_rng(0).normal(size=network.weights.shape)

    def drawn(shift, learns=False):
        moved = EditorNetwork.of([network.weights + shift * direction])
        policy = Policy(moved, editor, range(ROWS), learns=learns)
        policy(EVERY)
        return policy

    slopes = []
    differences = []
    for _ in range(6):  # Parents and edits.
        slopes += list((drawn(0, learns=True).gradients * direction).sum((1, 2)))
        differences += list((drawn(1e-4).log_probs - drawn(-1e-4).log_probs) / 2e-4)
        envs.step(walker(EVERY))
    errors = np.abs(np.subtract(slopes, differences)) / np.abs(differences)
    assert np.quantile(errors, 0.75) < 0.05  # A few cross a kink, or draw another action.


def test_training_repeats_and_writes_a_folder_that_the_agent_reads(tmp_path, monkeypatch):
    from nas_agents.meta import editor_training

    monkeypatch.setattr(editor_training, "_UPDATES_PER_ROUND", 8)
    monkeypatch.setattr(editor_training, "_STEPS_PER_UPDATE", 20)
    monkeypatch.setattr(editor_training, "SEARCHES", 4)
    monkeypatch.setattr(editor_training, "QUERIES", 10)
    for name, steps in (("untrained", 0), ("once", 1), ("again", 1)):
        train("Generated-v0", "meta-editor", steps=steps, out=tmp_path / name)
    untrained, once, again = (
        search("NBGraph-v0", make_agent("meta-editor", weights=str(tmp_path / name)), queries=5)
        for name in ("untrained", "once", "again")
    )
    assert once.settings["trained_checksum"] == again.settings["trained_checksum"]
    assert once.settings["trained_checksum"] != untrained.settings["trained_checksum"]
    stored = EditorNetwork.load(tmp_path / "untrained").weights
    np.testing.assert_allclose(stored, EditorNetwork.untrained(0).weights, atol=1e-5)


def test_the_gain_comes_from_the_training():
    agents = {name: make_agent(name) for name in ("random", "evolution", "meta-editor", "climb")}
    agents |= {"untrained": controls.UntrainedEditor(), "uniform": controls.UniformEditor()}
    benchmarks = [("Generated-v0", {"dataset": number}) for number in range(100, 104)]
    regrets = dict.fromkeys(agents, 0.0)
    for records in suite(benchmarks, agents, seeds=30, queries=50).records.values():
        regrets[records[0].agent] += np.mean([record.regret for record in records])
    assert regrets["meta-editor"] < 0.7 * regrets["climb"] < 0.7 * regrets["evolution"]
    assert min(regrets["untrained"], regrets["uniform"]) > 0.8 * regrets["random"]


def test_the_rule_on_candidates_beats_their_controls():
    agents = {
        "ucb": "ucb",
        "uniform": controls.UniformCandidate(),
        "untrained": controls.UntrainedCandidate(),
    }
    records = compare("Generated-v0", agents, seeds=20, queries=40).records
    regrets = {name: np.mean([record.regret for record in each]) for name, each in records.items()}
    assert regrets["ucb"] < min(regrets["uniform"], regrets["untrained"])


@pytest.mark.parametrize("agent", ["meta-editor", "climb"])
def test_it_needs_no_limit_on_the_space_or_the_budget(agent):
    space = {f"x{k}": Float(-1, 1) for k in range(40)}
    task = Objective(space, lambda **values: -sum(x * x for x in values.values()), minimise=False)
    ours, blind = (search(task, name, queries=200) for name in (agent, "random"))
    assert ours.score > 0.7 * blind.score
