"""The random-start Editor, changing one at a time each thing that the reductions paper omits."""

from nas_benchmarks.experiments import reductions as paper
from nas_benchmarks.reporting.curves import Groups
from nas_benchmarks.reporting.estimates import Claim
from nas_benchmarks.study.methods import Method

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
    return [
        *(paper.stuck(groups, "Random starts do not get stuck", k, "equal") for k in METHODS),
        paper.compared(groups, "A neural network brings no benefit", "MLP", "default", "no better"),
    ]


EXPERIMENT = paper.experiment(
    METHODS,
    judge=judge,
    seeds=100,
    varied=("cache",),
    reading=paper.under_adam({label: METHODS[label] for label in ("default", "MLP")}),
)
