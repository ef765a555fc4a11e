"""EditorPolicy, and the distribution that it acts by."""

import sys

import gymnasium as gym
import numpy as np
import pytest
import torch
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.distributions import MaskableCategorical
from stable_baselines3.common.torch_layers import CombinedExtractor
from stable_baselines3.common.vec_env import VecNormalize

import nas_gym.sb3
from nas_gym import ArgumentError
from nas_gym.errors import MissingExtraError
from nas_gym.meta.edits import FIRST_EDIT
from nas_gym.meta.history import History
from nas_gym.meta.sb3_distribution import SparseCategorical
from nas_gym.meta.sb3_editor_policy import _edit_inputs
from nas_gym.sb3 import EditorPolicy, SearchVecEnv

ROWS = 12


def editors(**arguments):
    return gym.make_vec("LearnToSearch-v1", ROWS, reduction="editor", **arguments)


def model_of(envs=None, **policy_kwargs):
    envs = envs or SearchVecEnv(editors(queries=5))
    return MaskablePPO(
        EditorPolicy, envs, 0.01, 16, 48, n_epochs=1, policy_kwargs=policy_kwargs, seed=0
    )


@pytest.fixture(scope="module")
def midway():
    """The observations and masks of searches in several spaces, some of which have a draft."""
    envs = editors()
    observations, info = envs.reset(seed=3)
    envs.action_space.seed(0)
    for _ in range(40):
        actions = envs.action_space.sample(mask=tuple(info["action_mask"]))
        observations, *_, info = envs.step(actions)
    assert 0 < observations["search"][:, 3].sum() < ROWS
    seen = {key: torch.tensor(array) for key, array in observations.items()}
    return seen, info["action_mask"].astype(bool)


def probs_of(policy, seen, masks):
    seen = {key: array.to(policy.device) for key, array in seen.items()}
    return policy.get_distribution(seen, masks).distribution.probs.detach().cpu()


def test_the_sparse_distribution_is_the_usual_one():
    torch.manual_seed(0)
    logits = (30 * torch.randn(6, 1) + torch.randn(6, 9)).requires_grad_()
    masks = (torch.rand(6, 9) < 0.4).float()  # As the rollout buffer stores them.
    masks[:, 4] = 1
    usual = MaskableCategorical(logits=logits, masks=masks)
    sparse = SparseCategorical(logits)
    sparse.apply_masking(masks)
    actions = usual.sample()
    found = sparse.log_prob(actions) + 2 * sparse.entropy()
    expected = usual.log_prob(actions) + 2 * usual.entropy()
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)
    gradients = [torch.autograd.grad(each.sum(), logits) for each in (found, expected)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=0)
    assert sparse.mode().equal(usual.probs.argmax(1))

    many = SparseCategorical(logits.repeat(4000, 1))
    many.apply_masking(masks.repeat(4000, 1))
    shares = torch.eye(9)[many.sample().view(4000, 6)].mean(0)
    torch.testing.assert_close(shares, usual.probs, atol=0.03, rtol=0)
    assert not shares[masks == 0].any()


def test_an_untrained_policy_is_uniform(midway):
    seen, masks = midway
    expected = masks / masks.sum(1, keepdims=True)
    np.testing.assert_allclose(probs_of(model_of().policy, seen, masks), expected, rtol=1e-5)


def test_a_trained_policy_is_the_same_when_loaded_and_for_each_search_alone(midway, tmp_path):
    seen, masks = midway
    model = model_of(net_arch=[8])
    before = [parameter.clone() for parameter in model.policy.parameters()]
    model.learn(16 * ROWS).save(tmp_path / "model")
    assert not any(map(torch.equal, before, model.policy.parameters()))
    together = probs_of(model.policy, seen, masks)
    loaded = MaskablePPO.load(tmp_path / "model").policy
    for row in range(ROWS):
        alone = {key: array[[row]] for key, array in seen.items()}
        torch.testing.assert_close(probs_of(loaded, alone, masks[[row]]), together[[row]])


def test_an_edit_of_a_list_is_scored_from_the_trials_that_had_its_value(midway):
    seen, masks = midway
    history = History(**seen)
    checked = 0
    for row, edit, inputs in zip(*_edit_inputs(history, 32), strict=True):
        choice, value = history.edits[row, edit]
        choice = int(32 * choice) - 1
        if masks[row, FIRST_EDIT + edit] and not history.choices[row, choice, 2]:
            ranks = history.trials[row, history.architectures[row, :, choice] == value, 2]
            count = len(ranks)
            expected = [count / (count + 2), float((1 - 2 * ranks).sum()) / (count + 1)]
            assert inputs[:2].tolist() == pytest.approx(expected, abs=1e-5)
            checked += count > 0
    assert checked > 20


@pytest.mark.parametrize(
    ("net_arch", "actor", "critic"),
    [(None, [32, 32], [32, 32]), ([5], [5], [5]), ({"pi": [7, 6], "vf": []}, [7, 6], [])],
)
def test_net_arch_is_obeyed(net_arch, actor, critic):
    def widths(network):
        return [layer.out_features for layer in network if isinstance(layer, torch.nn.Linear)]

    networks = model_of(net_arch=net_arch).learn(1).policy.mlp_extractor
    assert widths(networks.parent) == [*actor, 1]
    assert widths(networks.edit) == [*actor, 2]
    assert widths(networks.critic) == critic


def test_what_it_cannot_read_is_refused():
    with pytest.raises(ArgumentError, match="reduction='editor'"):
        model_of(gym.make("LearnToSearch-v1"))
    with pytest.raises(ArgumentError, match="takes no features_extractor_class"):
        model_of(features_extractor_class=CombinedExtractor)
    with pytest.raises(ArgumentError, match="norm_obs=False"):
        model_of(VecNormalize(SearchVecEnv(editors()))).learn(1)


def test_it_names_the_extra_that_has_sb3_contrib(monkeypatch):
    monkeypatch.setitem(sys.modules, "sb3_contrib", None)
    with pytest.raises(MissingExtraError, match="EditorPolicy needs the sb3 extra"):
        _ = nas_gym.sb3.EditorPolicy
