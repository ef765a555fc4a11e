"""Made-up learning curves, and the editor of LearnToSearch-v1 on them."""

import gymnasium as gym
import numpy as np
import pytest
from scipy import stats

from nas_agents import PolicyAgent
from nas_benchmarks import search
from nas_gym import ArgumentError, Float, Objective
from nas_gym.generated.task import GeneratedTask
from nas_gym.meta.curves import WIDTH
from nas_gym.meta.edits import FIRST_EDIT, FIRST_PARENT
from nas_gym.meta.history import MAX_EDITS
from nas_gym.space import uniform_draws

CURVES = [("Generated-v0", {"multi_fidelity": True})]
FIRST_FINAL = FIRST_EDIT + MAX_EDITS


def editor(tasks=CURVES, cost=200):
    return gym.make("LearnToSearch-v1", reduction="editor", tasks=tasks, cost=cost, trial_info=True)


def table(task, architectures):
    """Scores and costs, by architecture and epoch."""
    fidelity = task.space.fidelity
    results = [task._first_results(fidelity.at(architectures, level)) for level in range(50)]
    return np.transpose(results, (1, 2, 0))


def test_curves_end_at_the_plain_score_and_come_in_every_kind():
    kinds = dict.fromkeys(["diverges", "overfits", "is stuck", "crosses", "is dear", "is noisy"], 0)
    for number in range(30):
        plain = GeneratedTask(number)
        architectures = uniform_draws(plain.space, np.random.default_rng(0), 100)
        scores, costs = table(GeneratedTask(number, multi_fidelity=True), architectures)
        whole = np.isfinite(scores[:, -1])
        assert scores[whole, -1].tolist() == plain.mean_scores(architectures)[whole].tolist()
        assert (np.diff(np.isnan(scores).astype(int)) >= 0).all()
        assert (np.diff(costs[whole]) > 0).all()
        scores = scores[whole]
        kinds["diverges"] += not whole.all()
        kinds["overfits"] += (scores.max(1) > scores[:, -1] + 0.05).any()
        kinds["is stuck"] += (scores[:, 0] == scores[:, -1]).any()
        kinds["crosses"] += stats.spearmanr(scores[:, 0], scores[:, -1])[0] < 0.3
        kinds["is dear"] += costs[:, 0].max() > 4 * costs[:, 0].min()
        kinds["is noisy"] += (np.diff(scores[:, :9]) < -0.03).any()
    assert all(3 <= count < 30 for count in kinds.values()), kinds


def longest_step(seen, mask):
    """The last edit that carries the draft on furthest, or None."""
    choice, value = seen["edits"].T
    is_fidelity = np.round(choice * WIDTH) == seen["choices"][:, 0].sum()
    allowed = np.flatnonzero(is_fidelity & mask[FIRST_FINAL:].astype(bool))
    return FIRST_FINAL + allowed[value[allowed].argmax()] if len(allowed) else None


def test_an_edit_of_the_fidelity_carries_the_parent_on():
    task = GeneratedTask(3, multi_fidelity=True)
    env = editor()
    env.reset(seed=0, options={"dataset": 3})
    env.step(0)
    *_, first = env.step(0)
    architecture = first["choices"][: len(task.space.sizes) - 1]
    (scores,), (costs,) = table(task, architecture[None])
    assert (first["score"], first["cost"]) == (scores[0], costs[0])
    seen, *_, info = env.step(FIRST_PARENT + 1)
    seen, *_, info = env.step(longest_step(seen, info["action_mask"]))
    assert info["choices"][: len(architecture) + 1].tolist() == [*architecture, 25]
    assert (info["score"], info["cost"]) == (scores[25], pytest.approx(costs[25] - costs[0]))
    assert seen["trials"][:, 0].sum() == 2
    assert seen["trainings"][1, :2] == pytest.approx([26 / 50, costs[25] / 200])
    assert seen["curves"][1, ::3].tolist() == [1, 0, 0, 0, 0, 0, 1, 0]
    assert 1 - seen["search"][0] == pytest.approx(seen["trainings"][:, 1].sum(), abs=1e-6)
    seen, *_, info = env.step(FIRST_PARENT + 1)
    choice, value = seen["edits"].T
    is_shorter = (np.round(choice * WIDTH) == len(task.space.sizes)) & (value <= 26 / 50)
    assert is_shorter.any() and not info["action_mask"][FIRST_FINAL:][is_shorter].any()


def scripted(seen, action_masks):
    """It carries on every third trial, and else edits by a rule that reads all it is shown."""
    seen = {key: array[0] for key, array in seen.items()}
    mask = action_masks[0]
    made = int(seen["trials"][:, 0].sum())
    if not made:
        return [0]
    if not seen["search"][3]:
        return [FIRST_PARENT + seen["trainings"][:made, 2].argmin()]
    step = longest_step(seen, mask)
    last_edits = FIRST_FINAL + np.flatnonzero(mask[FIRST_FINAL:])
    if step and made % 3 == 0:
        return [step]
    return [last_edits[int(1000 * seen["curves"].sum()) % len(last_edits)]]


@pytest.mark.parametrize("as_table", [False, True])
def test_an_agent_sees_and_pays_what_its_policy_did_in_training(as_table):
    arguments = {"multi_fidelity": True, "dataset": 5}
    env = editor([("Generated-v0", arguments)] if as_table else CURVES, cost=400)
    seen, info = env.reset(seed=7, options={} if as_table else {"dataset": 5})
    trials, spent, ended = [], 0, False
    while not ended:
        (action,) = scripted(
            {key: array[None] for key, array in seen.items()}, [info["action_mask"]]
        )
        seen, _, ended, _, info = env.step(action)
        spent += info["cost"]
        if info["evaluated"]:
            trials.append([value for value in info["choices"] if value >= 0])
    record = search(
        "Generated-v0", PolicyAgent(scripted, env), seed=7, cost=400, env_kwargs=arguments
    )
    assert record.history["choices"].tolist() == trials
    assert record.cost == pytest.approx(spent) and len(trials) > 8


def test_a_policy_carries_on_a_live_trial_and_needs_curves():
    def train(rate, trial):
        for epoch in trial.epochs():
            yield epoch * rate

    agent = PolicyAgent(scripted, editor())
    record = search(Objective({"rate": Float(0, 1)}, train, epochs=9), agent, cost=40, workers=0)
    assert (record.fidelity, record.recomputed) == (9, 0)
    with pytest.raises(ArgumentError, match="needs learning curves"):
        search("CountSeq-v0", agent)


def test_it_takes_32_choices_beside_the_fidelity(reference):
    given = {"data": reference / "data/downloads", "dataset": "APL", "multi_fidelity": True}
    env = editor([("QuickTune-v0", given)])
    env.reset(seed=0)
    seen, *_ = env.step(0)
    assert seen in env.observation_space and seen["choices"][:, 0].sum() == 33


def test_the_policy_for_stable_baselines_trains_there():
    from sb3_contrib import MaskablePPO

    from nas_gym.sb3 import EditorPolicy, SearchVecEnv

    envs = gym.make_vec("LearnToSearch-v1", 4, reduction="editor", tasks=CURVES, cost=9)
    model = MaskablePPO(EditorPolicy, SearchVecEnv(envs), n_steps=32, n_epochs=1, seed=0).learn(256)
    networks = model.policy.mlp_extractor
    for network in (networks.parent, networks.edit):
        assert network[0].weight.grad[:, -4:].abs().sum() > 0  # Those inputs are of the curves.
