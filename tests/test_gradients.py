"""Each policy's update equals the one that PyTorch's autograd gives for the same objective."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from torch.distributions import Categorical

from nas_agents.neural import blocks
from nas_agents.neural.controller import EMBEDDING, Controller, ControllerSettings
from nas_agents.neural.ensemble import Ensemble
from nas_agents.neural.learning import Baseline, LearningSettings
from nas_agents.neural.logits import LogitPolicy
from nas_agents.neural.step_policy import StepPolicy
from nas_gym.kernels import kernel
from nas_gym.kernels.simd import pick
from nas_gym.space import Space

SPACE = Space({"a": range(3), "b": range(2), "c": range(5), "d": range(4)})
ROW = np.ones(1, bool)
ENTROPY, L2, ADVANTAGE = 0.3, 0.05, 0.7
SGD = ControllerSettings(learning_rate=1.0, optimizer="sgd", entropy=ENTROPY, l2=L2, hidden=6)


def randomise(weights, seed=0):
    weights.values[:] = np.random.default_rng(seed).normal(0, 0.5, weights.values.shape)
    return torch.tensor(weights.values[0], dtype=torch.float64, requires_grad=True)


def term(logits, taken):
    distribution = Categorical(logits=logits)
    return ADVANTAGE * distribution.log_prob(torch.tensor(taken)) + ENTROPY * distribution.entropy()


def spans():
    return [slice(*SPACE.offsets[c : c + 2]) for c in range(len(SPACE.sizes))]


def assert_stepped_up(objective, *pairs):
    (objective - L2 / 2 * sum((before**2).sum() for _, before in pairs)).backward()
    for weights, before in pairs:
        step = weights.values[0] - before.detach().numpy()
        assert np.abs(step + L2 * before.detach().numpy()).max() > 0.01
        np.testing.assert_allclose(step, before.grad, atol=2e-5)


@pytest.mark.parametrize(("latent", "bias"), [(0, True), (5, False), (3, True)])
def test_logit_policy(latent, bias):
    policy = LogitPolicy(SPACE, [0], SGD, latent, bias)
    weights = randomise(policy.weights)
    choices = policy.sample(ROW)
    policy.reinforce(ROW, choices, np.array([ADVANTAGE]))
    logits = torch.tensor(policy.code[0], dtype=torch.float64) @ weights
    objective = sum(term(logits[s], value) for s, value in zip(spans(), choices[0], strict=True))
    assert_stepped_up(objective, (policy.weights, weights))


@pytest.mark.parametrize("hidden", [0, 7])
@pytest.mark.parametrize("reduction", ["editor", "tree", "sequence"])
def test_step_policy(reduction, hidden):
    env = gym.make("CountSeq-v0", n=4, reduction=reduction)
    features, actions = env.observation_space.shape[0], env.action_space.n
    policy = StepPolicy(features, actions, env.unwrapped.max_steps, [0], SGD, hidden)
    for episode in range(2):  # The second must not see what the first left on the tape.
        first, second = randomise(policy.first, episode), randomise(policy.second, 9)
        (observation, info), ended, objective = env.reset(seed=episode), False, 0
        while not ended:
            mask = info["action_mask"]
            action = policy.act(ROW, observation[None], mask[None])[0]
            assert mask[action]
            logits = torch.tensor(observation, dtype=torch.float64) @ first[:-1] + first[-1]
            if hidden:
                logits = logits[:hidden].tanh() @ second[:-1] + second[-1]
            objective += term(logits[:actions].masked_fill(torch.tensor(mask == 0), -1e9), action)
            observation, _, ended, _, info = env.step(action)
        policy.reinforce(ROW, ROW, np.array([ADVANTAGE]))
        pairs = [(policy.first, first), (policy.second, second)]
        assert_stepped_up(objective, *pairs[: 1 + bool(hidden)])


def controller_logits(tokens, biases, lstm, choices):
    output = memory = torch.zeros(SGD.hidden, dtype=torch.float64)
    token, one = -1, torch.ones(1)
    lstm = lstm[[*range(EMBEDDING + SGD.hidden), -1]]  # The rest is padding.
    for span, value in zip(spans(), choices, strict=True):
        sums = torch.cat([tokens[token, :EMBEDDING], output, one]) @ lstm
        i, f, o, u = sums.reshape(4, -1)[:, : SGD.hidden]
        memory = f.sigmoid() * memory + i.sigmoid() * u.tanh()
        output = o.sigmoid() * memory.tanh()
        yield tokens[span, EMBEDDING : EMBEDDING + SGD.hidden] @ output + biases[0, span]
        token = span.start + value


def layers(controller):
    return controller.tokens, controller.biases, controller.lstm


def test_controller():
    controller = Controller(SPACE, [0], SGD)
    weights = [randomise(layer, k) for k, layer in enumerate(layers(controller))]
    examples = np.array([[[0, 1, 4, 2], [2, 0, 0, 3], [0, 1, 3, 3]]])
    controller.imitate(ROW, examples, np.array([3]), np.array([ADVANTAGE]))
    objective = sum(
        term(logits, value) / 3
        for choices in examples[0]
        for logits, value in zip(controller_logits(*weights, choices), choices, strict=True)
    )
    assert_stepped_up(objective, *zip(layers(controller), weights, strict=True))


def test_controller_draws_given_the_choices_kept_and_starts_uniform():
    def frequencies():
        drawn = []
        for _ in range(4000):
            choices = np.array([[2, 1, 0, 3]])
            controller.resample(ROW, choices, np.array([[False, False, True, False]]))
            assert choices[0, [0, 1, 3]].tolist() == [2, 1, 3]
            drawn.append(choices[0, 2])
        return np.bincount(drawn, minlength=5) / len(drawn)

    controller = Controller(SPACE, [0], SGD)
    np.testing.assert_allclose(frequencies(), 0.2, atol=0.025)
    weights = [randomise(layer, k) for k, layer in enumerate(layers(controller))]
    expected = list(controller_logits(*weights, [2, 1, 0, 3]))[2].softmax(0).detach()
    np.testing.assert_allclose(frequencies(), expected, atol=0.025)


def test_adam_follows_pytorch():
    policy = LogitPolicy(SPACE, [0], LearningSettings(0.05, "adam", ENTROPY, L2))
    weights = randomise(policy.weights)
    optimizer = torch.optim.Adam([weights], 0.05, weight_decay=L2)
    for _ in range(30):
        choices = policy.sample(ROW)
        policy.reinforce(ROW, choices, np.array([ADVANTAGE]))
        optimizer.zero_grad()
        (-sum(term(weights[0, s], v) for s, v in zip(spans(), choices[0], strict=True))).backward()
        optimizer.step()
    np.testing.assert_allclose(policy.weights.values[0], weights.detach(), atol=1e-4)


@pytest.mark.parametrize(
    ("invalid", "expected"), [("skip", [0, None, 2, 1]), ("penalise", [0, -1, 2.5, 1.25])]
)
def test_baseline_skips_or_penalises_invalid_architectures(invalid, expected):
    baseline, found = Baseline(1, LearningSettings(inertia=0.5, invalid=invalid)), []
    for reward in (1.0, 0.0, 3.0, 3.0):
        info = {"valid": np.array([reward > 0]), "evaluated": ROW}
        rows, advantage = baseline.advantages(np.array([reward]), info)
        found.append(advantage[0] if rows[0] else None)
    assert found == expected


@kernel
def both_picks(probabilities, draws, picked):
    for k in range(len(draws)):
        picked[0, k] = pick(probabilities, draws[k])
        picked[1, k] = blocks.pick(probabilities, draws[k])


@pytest.mark.parametrize("width", [32, 64, 320])
def test_picking_in_blocks_gives_the_plain_pick_even_at_the_boundaries(width):
    rng = np.random.default_rng(width)
    weights = rng.exponential(size=width) ** 4 * (rng.random(width) < 0.6)
    probabilities = (weights / weights.sum()).astype(np.float32)
    near = probabilities.cumsum()[:, None] + rng.normal(0, 1e-7, (width, 20))
    draws = np.concatenate([rng.random(20_000), near.ravel().clip(0, 1 - 1e-16)])
    picked = np.zeros((2, len(draws)), int)
    both_picks(probabilities, draws, picked)
    np.testing.assert_array_equal(*picked)


def test_the_ensemble_follows_pytorch():
    rng = np.random.default_rng(0)
    inputs, targets = rng.random((20, 7)), 1 + rng.random(20)
    ensemble = Ensemble(2, [7, 5, 5], 0.01, rng)
    weights = randomise(ensemble.weights)

    def predict(x):
        for start, end in ((0, 7), (8, 13)):
            x = (x @ weights[start:end] + weights[end]).relu()
        return x @ weights[14:19, 0] + weights[19, 0]

    optimizer = torch.optim.Adam([weights], 0.01, (0.9, 0.99))
    for _ in range(8):
        optimizer.zero_grad()
        (predict(torch.tensor(inputs)) / torch.tensor(targets) - 1).abs().mean().backward()
        optimizer.step()
    ensemble.fit(inputs, targets, epochs=8)
    unseen = rng.random((40, 7))
    expected = predict(torch.tensor(unseen)).detach()
    np.testing.assert_allclose(ensemble.predict(unseen)[0], expected, atol=1e-4)
