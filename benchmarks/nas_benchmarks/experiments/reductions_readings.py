"""The random-start Editor, changing one at a time each thing that the reductions paper omits."""

from nas_benchmarks.experiments import reductions as paper
from nas_benchmarks.experiments.experiment import Method, run_as_script
from nas_benchmarks.reporting.claims import Claim
from nas_benchmarks.reporting.plots import Groups

ADAM = {"optimizer": "adam"}
METHODS = {
    "default": paper.editor(),
    "rate 0.01": paper.editor({"learning_rate": 0.01}),
    "no-op edits": paper.editor({"mask": False}),
    "Adam": paper.editor(ADAM),
    "Adam, no-op edits": paper.editor(ADAM | {"mask": False}),
    "Adam, cache by encoding": Method(paper.EDITOR, "reinforce", ADAM, rules={"key": "encoding"}),
    "MLP": paper.editor({"policy": "mlp"}),
}


def judge(groups: Groups) -> list[Claim]:
    mlp = paper.ahead(groups, "A neural network policy brings no benefit", "MLP", "default")
    return [
        *(paper.stuck(groups, "Random starts do not get stuck", label, False) for label in METHODS),
        Claim(mlp.text, mlp.measure, mlp.estimate, -float("inf"), paper.MARGIN),
    ]


EXPERIMENT = paper.experiment(METHODS, judge=judge, seeds=100, varied=("cache",))


if __name__ == "__main__":
    run_as_script(__file__)
