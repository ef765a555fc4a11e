"""Search a small convolutional network for handwritten digits, then load the winner.

Needs PyTorch and scikit-learn. From this folder:

nas-gym search tune_cnn:digits --agent bayes --queries 30 --workers 2 --out runs/digits
"""

from typing import Any

import torch
from sklearn.datasets import load_digits
from torch import nn

import nas_benchmarks
import nas_gym

pixels, classes = load_digits(return_X_y=True)
images, labels = torch.tensor(pixels / 16).float().view(-1, 1, 8, 8), torch.tensor(classes)
TRAIN, VALIDATION, TEST = slice(1200), slice(1200, 1500), slice(1500, None)


def build(layers: int, width: int, width_2: int | None, **_: Any) -> nn.Module:
    model = nn.Sequential(nn.Conv2d(1, width, 3), nn.ReLU())
    if width_2 is not None:
        model.extend([nn.Conv2d(width, width_2, 3), nn.ReLU()])
    model.extend([nn.Flatten(), nn.Linear((width_2 or width) * (8 - 2 * layers) ** 2, 10)])
    return model


def fit(
    model: nn.Module, rate: float, optimizer: str, momentum: float | None, **others: Any
) -> None:
    weights = model.parameters()
    steps = (
        torch.optim.SGD(weights, rate, momentum or 0)
        if optimizer == "sgd"
        else torch.optim.Adam(weights, rate)
    )
    for _ in range(3):
        for batch in torch.randperm(1200).split(50):
            steps.zero_grad()
            nn.functional.cross_entropy(model(images[batch]), labels[batch]).backward()
            steps.step()


def accuracy(model: nn.Module, rows: slice) -> float:
    return float((model(images[rows]).argmax(1) == labels[rows]).float().mean())


def train(trial: nas_gym.RunningTrial, **values: Any) -> dict[str, float]:
    torch.manual_seed(trial.seed)
    model = build(**values)
    fit(model, **values)
    torch.save(model.state_dict(), trial.folder / "weights.pt")
    size = sum(weights.numel() for weights in model.parameters())
    return {"score": accuracy(model, VALIDATION), "test": accuracy(model, TEST), "size": size}


digits = nas_gym.Objective(
    {
        "layers": nas_gym.Int(1, 2),
        "width": nas_gym.Int(4, 64, log=True),
        "width_2": nas_gym.Int(4, 64, log=True),
        "rate": nas_gym.Float(1e-4, 1, log=True),
        "optimizer": ["sgd", "adam"],
        "momentum": nas_gym.Float(0, 0.99),
    },
    train,
    conditions={"width_2": {"layers": [2]}, "momentum": {"optimizer": ["sgd"]}},
    allowed=lambda width, width_2: width * (width_2 or 1) <= 1024,
)

if __name__ == "__main__":
    usual = {"layers": 1, "width": 16, "rate": 0.001, "optimizer": "adam"}
    record = nas_benchmarks.search(digits, "bayes", queries=15, start=[usual], workers=0)
    assert record.values and record.folder
    winner = build(**record.values)
    winner.load_state_dict(torch.load(record.folder / "weights.pt"))
    print(record.values, f"test accuracy {accuracy(winner, TEST):.3f}", sep="\n")
