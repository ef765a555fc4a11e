"""Guide a search of NAS-Bench-201's cell with a zero-cost proxy of your own.

Needs PyTorch and scikit-learn.

python examples/own_proxy.py [QUERIES]
"""

import sys

import torch
from sklearn.datasets import load_digits
from torch import nn

from nas_benchmarks import search
from nas_gym import nn as nas

pixels, classes = load_digits(return_X_y=True)
images = torch.tensor(pixels / 16).float().view(-1, 1, 8, 8)
labels = torch.tensor(classes)


def backward(model: nn.Module, batch: torch.Tensor) -> None:
    model.zero_grad()
    nn.functional.cross_entropy(model(images[batch]), labels[batch]).backward()


def gradient_norm(model: nn.Module) -> float:
    """A known function with the parameter `model` gets an untrained network."""
    backward(model, torch.arange(16))
    return sum(float(w.grad.norm()) for w in model.parameters() if w.grad is not None)


def train(model: nn.Module) -> float:
    optimiser = torch.optim.Adam(model.parameters(), 0.02)
    for batch in torch.randperm(1400).split(50):
        backward(model, batch)
        optimiser.step()
    with torch.no_grad():
        return float((model.eval()(images[1400:]).argmax(1) == labels[1400:]).float().mean())


space = nas.cells("nb201", images[:1], classes=10, width=4, cells=1)
task = space.objective(train, known={"gradient_norm": gradient_norm})
queries = int(sys.argv[1]) if len(sys.argv) > 1 else 20
record = search(task, "bayes", queries=queries, workers=0)
print(record, record.notation, sep="\n")
