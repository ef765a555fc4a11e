"""The manual's callbacks, in the trainers that they are for."""

import logging

import pytest

from conftest import ROOT, blocks_of
from nas_benchmarks import search
from nas_gym import Objective

pytestmark = pytest.mark.usefixtures("no_report")


def defined(name):
    """Return the names of the manual's block with that class, without running its search."""
    blocks = blocks_of(ROOT / "docs/how-to/fidelity.md", "python")
    (block,) = (block for block in blocks if f"class {name}" in block)
    names = {}
    exec(block.partition("\ntask = ")[0], names)
    return names


def test_xgboost_reports_each_round_and_stops():
    names = defined("ReportRounds")
    x, y = names["x"], names["y"]
    errors = {}

    def boost(rate, trial):
        callbacks = [names["ReportRounds"](trial)]
        model = names["xgboost"].XGBRegressor(n_estimators=9, eta=rate, callbacks=callbacks)
        model.fit(x[:300], y[:300], eval_set=[(x[300:], y[300:])], verbose=False)
        error = ((model.predict(x[300:]) - y[300:]) ** 2).mean() ** 0.5
        errors[rate, model.get_booster().num_boosted_rounds()] = error

    task = Objective({"rate": [0.1, 0.3]}, boost, minimise=True, epochs=9)
    start = [{"rate": 0.1, "fidelity": 3}, {"rate": 0.3, "fidelity": 9}]
    record = search(task, "asha", start=start, queries=2, workers=0)
    assert list(errors) == [(0.1, 3), (0.3, 9)]
    assert record.history["score"] == pytest.approx(list(errors.values()), rel=1e-5)


@pytest.mark.filterwarnings("ignore:::lightning")
def test_lightning_reports_each_trained_epoch_and_tears_down(tmp_path, caplog):
    import torch

    names = defined("ReportEpochs")
    lightning = names["lightning"]
    caplog.set_level(logging.WARNING, "lightning.pytorch")
    ends = []

    class Counter(lightning.LightningModule):
        """Its weight is the rate times the number of epochs that it has trained."""

        def __init__(self, rate):
            super().__init__()
            self.rate = rate
            self.weight = torch.nn.Parameter(torch.zeros(()))

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), self.rate)

        def training_step(self, batch):
            return -self.weight

        def validation_step(self, batch):
            self.log("val_loss", -self.weight, batch_size=1)

        def teardown(self, stage):
            ends.append(self.weight.item())

    def train(rate, trial):
        quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
        callbacks = [names["ReportEpochs"](trial)]
        trainer = lightning.Trainer(
            accelerator="cpu", max_epochs=3, callbacks=callbacks, default_root_dir=tmp_path, **quiet
        )
        trainer.fit(Counter(rate), [0], [0])

    task = Objective({"rate": [1.0, 10.0]}, train, minimise=True, epochs=3)
    start = [{"rate": 1.0, "fidelity": 2}, {"rate": 10.0, "fidelity": 3}]
    record = search(task, "asha", start=start, queries=2, workers=0, out=tmp_path / "run")
    assert [notes["curve"] for notes in record.trials.values()] == [[-1, -2], [-10, -20, -30]]
    assert ends == [2, 30]
    assert torch.load(record.folder / "last.ckpt")["state_dict"]["weight"] == 30
