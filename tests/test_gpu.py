"""What a GPU changes. Without one, all of this is skipped."""

import os
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import pytest
import torch
from sb3_contrib import MaskablePPO
from torch import nn

from conftest import ROOT
from nas_agents import PolicyAgent
from nas_agents.meta import training
from nas_benchmarks import compare, search
from nas_gym import Int, Objective
from nas_gym import nn as nas
from nas_gym.outcome import Trial
from nas_gym.sb3 import EditorPolicy, SearchVecEnv
from nas_gym.text import Classifier
from nas_gym.text.task import TextTask
from nas_gym.trials.checkpoints import Checkpoints
from test_text_model import ENV, choices

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"),
    pytest.mark.usefixtures("no_report"),
]
MEASURES = ("parameters", "flops", "synflow", "naswot")
TAKEN_UP = [{"x": x, "fidelity": n} for x, n in [(1, 2), (2, 3), (1, 5)]]


def printed_by(code, **variables):
    """In a new process, CUDA has not started yet."""
    paths = os.pathsep.join([str(ROOT / "tests"), *sys.path])
    variables = os.environ | {"PYTHONPATH": paths} | variables
    command = [sys.executable, "-c", f"from test_gpu import *\n{code}"]
    return float(subprocess.check_output(command, env=variables).split()[-1])


def draw():
    return torch.rand(1, device="cuda").item()


def scores(record):
    return record.history["score"].tolist()


def network():
    def block(i):
        options = {"conv": lambda: nn.Conv2d(4, 4, 3, padding=1), "skip": nn.Identity}
        return nn.Sequential(nas.choice(f"op{i}", options), nn.BatchNorm2d(4), nn.ReLU())

    head = nn.Flatten(), nn.Dropout(0.2), nn.Linear(144, 2)
    return nn.Sequential(nn.Conv2d(1, 4, 3), nas.repeat("depth", block, Int(1, 2)), *head)


def images(count=32):
    return torch.linspace(-9, 9, 64 * count, device="cuda").sin().view(count, 1, 8, 8)


def loss_of(model):
    return (model(images()) - 1).square().mean()


@torch.no_grad()
def score_of(model):
    return -loss_of(model.eval()).item()


def train(model, trial):
    optimiser = torch.optim.Adam(model.cuda().parameters(), 0.003)
    for _ in trial.epochs(model, optimiser):
        optimiser.zero_grad()
        loss_of(model.train()).backward()
        optimiser.step()
        yield score_of(model)


@pytest.fixture(params=["cpu", "cuda"])
def default_device(request):
    torch.set_default_device(None if request.param == "cpu" else request.param)
    yield
    torch.set_default_device(None)


@pytest.mark.usefixtures("default_device")
@pytest.mark.parametrize("compute", [{"workers": 0}, {"workers": 2, "gpus": 0.5}])
def test_a_winner_that_was_trained_on_the_gpu_earns_its_score_again(compute, tmp_path):
    space = nas.ModelSpace(network, example=images(1))
    task = space.objective(train, epochs=9)
    limit = {"limit": "latency<=1000"}
    record = search(task, "asha", cost=30, env_kwargs=limit, out=tmp_path, **compute)
    assert score_of(space.load(record).cuda()) == pytest.approx(record.score, rel=1e-3)


@pytest.mark.usefixtures("default_device")
def test_no_measure_but_latency_depends_on_the_device():
    values = {"depth": 2, "op0": "conv", "op1": "skip"}
    space = nas.ModelSpace(network, example=images(1))
    measured = [space.measure(name, values) for name in MEASURES]
    with torch.device("cpu"):
        space = nas.ModelSpace(network, example=images(1).cpu())
        assert measured == [space.measure(name, values) for name in MEASURES]


@pytest.mark.usefixtures("default_device")
@pytest.mark.parametrize("workers", [0, 1])
def test_a_supernet_scores_its_paths_on_the_gpu(workers):
    supernet = nas.ModelSpace(network, example=images(1)).supernet().cuda()
    for _ in range(8):
        supernet.sample()
        supernet(images())
    record = search(supernet.objective(score_of), "random", queries=4, workers=workers)
    assert score_of(supernet.build(record.values)) == pytest.approx(record.score, rel=1e-3)


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.GRU(8, 2, batch_first=True)

    def forward(self, batch):
        return self.layer(batch[:, 0])[0]


def test_copies_of_recurrent_layers_run_without_a_warning():
    pretrained = Recurrent().cuda()

    def own():
        return nas.choice("reader", {"first": Recurrent, "second": Recurrent})

    def on_pretrained():
        return nn.Sequential(pretrained, nas.choice("end", {"relu": nn.ReLU, "tanh": nn.Tanh}))

    supernet = nas.ModelSpace(own, example=images(1)).supernet().cuda()
    supernet.choose({"reader": "second"})
    assert score_of(supernet.build({"reader": "second"})) == pytest.approx(score_of(supernet))
    built = nas.ModelSpace(on_pretrained, example=images(1)).build({"end": "tanh"})
    assert score_of(built) == pytest.approx(score_of(nn.Sequential(pretrained, nn.Tanh())))


def drawing(x, trial):
    state = {"total": 0.0}
    for _ in trial.epochs(state):
        state["total"] += draw()
        yield state["total"]


def unsaved(x):
    total = 0.0
    for _ in range(9):
        total += draw()
        yield total


def test_a_trial_draws_the_same_on_the_gpu_when_it_is_taken_up():
    tasks = [Objective({"x": range(3)}, function, epochs=9) for function in (drawing, unsaved)]
    found = [search(task, "random", start=TAKEN_UP, cost=8, workers=0) for task in tasks]
    assert scores(found[0]) == scores(found[1])


def restored(folder, item):
    torch.manual_seed(1)
    checkpoints = Checkpoints(Path(folder), [item])
    checkpoints.restore(checkpoints.latest(9))
    return item


def test_a_checkpoint_opens_on_a_machine_without_a_gpu(tmp_path):
    model = nn.Linear(1, 1).cuda()
    Checkpoints(tmp_path, [model]).save([{"score": 0}], False)
    code = f"print(restored({str(tmp_path)!r}, nn.Linear(1, 1)).weight.item())"
    assert printed_by(code, CUDA_VISIBLE_DEVICES="") == model.weight.item()


def test_a_checkpoint_of_more_gpus_restores_the_draws_before_cuda_starts(tmp_path, monkeypatch):
    draw()
    monkeypatch.setattr(torch.cuda, "get_rng_state_all", lambda: [torch.cuda.get_rng_state()] * 99)
    Checkpoints(tmp_path, [{}]).save([{"score": 0}], False)
    assert printed_by(f"restored({str(tmp_path)!r}, {{}}); print(draw())") == draw()


CALLS = {
    "search": "search(Objective({'x': [0, 1]}, lambda x: draw()), 'random', queries=2, workers=0)",
    "space": "nas.ModelSpace(network, example=torch.ones(1, 1, 8, 8))",
    "ppo": "search('CountSeq-v0', 'ppo', queries=4)",
}


@pytest.mark.parametrize("start", ["", "torch.cuda.init()"])
@pytest.mark.parametrize("call", CALLS)
def test_the_callers_gpu_seed_still_holds(call, start):
    code = f"{start}\ntorch.cuda.manual_seed(7)\n{CALLS[call]}\nprint(draw())"
    torch.cuda.manual_seed(7)
    assert printed_by(code) == draw()


class Sampling(nn.Module):
    def __init__(self):
        super().__init__()
        self.logit = nn.Parameter(torch.zeros(1))

    def forward(self, seen, action_masks):
        return torch.multinomial((self.logit + action_masks).exp() * action_masks, 1)[:, 0]


@pytest.mark.parametrize("kind", ["model", "module"])
def test_a_policy_on_the_gpu_searches_by_the_seed_alone(kind):
    envs = gym.make_vec("LearnToSearch-v1", 4, reduction="editor")
    if kind == "model":
        envs = SearchVecEnv(envs)
        policy = MaskablePPO(EditorPolicy, envs, n_steps=8, batch_size=16, seed=0).learn(32)
        assert policy.device.type == "cuda"
    else:
        policy = Sampling().cuda()
    agents = {"mine": PolicyAgent(policy, envs)}
    found = []
    for workers in (0, 0, 2):
        before = torch.cuda.get_rng_state()
        results = compare("CountSeq-v0", agents, queries=8, seeds=2, workers=workers)
        found.append([each.history["choices"].tolist() for each in results.records["mine"]])
        assert torch.equal(torch.cuda.get_rng_state(), before)
        draw()
    assert found[0] == found[1] == found[2]


@pytest.mark.usefixtures("default_device")
def test_ppo_does_not_mind_the_default_device():
    record = search("CountSeq-v0", "ppo", queries=100)
    with torch.device("cpu"):
        assert scores(record) == scores(search("CountSeq-v0", "ppo", queries=100))


@pytest.mark.usefixtures("default_device")
def test_meta_rl_trains_the_same_whatever_the_default_device(monkeypatch):
    monkeypatch.setattr(training, "SEARCHES", 4)
    monkeypatch.setattr(training, "STEPS_PER_ROUND", 4 * training.QUERIES)
    returns = [mean for _, mean in training.train(2, 0)]
    with torch.device("cpu"):
        assert returns == [mean for _, mean in training.train(2, 0)]


@pytest.mark.usefixtures("default_device")
@pytest.mark.parametrize("embedding", ["table-50", "encoder"])
def test_a_text_model_trains_on_the_gpu_as_on_the_cpu(embedding, arguments, tmp_path, monkeypatch):
    settings = arguments(ENV) | {"sample_scale": 0.01}
    task = TextTask(**settings)
    picked = choices(embedding=embedding)
    torch.cuda.reset_peak_memory_stats()
    outcome = task.trainer(Trial(picked, 0))
    assert torch.cuda.max_memory_allocated() > torch.cuda.memory_allocated()
    assert task.trainer(Trial(picked, 0)).model == outcome.model
    task.save_model(picked, outcome, tmp_path / "model")
    texts = ["football tournament", "cooking bread"]
    on_gpu = Classifier(tmp_path / "model").probabilities(texts)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert Classifier(tmp_path / "model").probabilities(texts) == pytest.approx(on_gpu, abs=1e-3)
    assert task.trainer(Trial(picked, 0)).score == pytest.approx(outcome.score, abs=0.02)
