"""The leaderboard's tracks: on which benchmarks, under which rules, and who was tuned on what."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from nas_benchmarks.ranking.families import FAMILIES, GRAPH, LCBENCH, NB101, benchmarks_in
from nas_benchmarks.study.environments import environment
from nas_benchmarks.study.methods import Benchmark, Benchmarks
from nas_gym import NASGymError

_LCBENCH = tuple(f"LCBench {name}" for name in ("Fashion-MNIST", "higgs", "covertype", "vehicle"))
_RL = ("NB201 cifar100", "cora", "citeseer", *_LCBENCH)
_STAND_IN = "NAS-Bench-101"
_QUICK_TUNE = tuple(f"QuickTune {name}" for name in ("ACT_40", "ACT_410", "APL", "AWA", "BCT"))
_ASHA = (*_QUICK_TUNE, "NMT fr-en", "NMT zh-en")  # Its losses on those two led to its wild cards.
# The benchmarks on which the built-in agents' designs and defaults were chosen.
TUNED_ON = {
    "bayes": (_STAND_IN, *_RL, "cs", "photo"),
    "meta-rl": _RL,
    "meta-editor": _RL,
    "climb": _RL,
    "ucb": _RL,
    "reinforce": (_STAND_IN, *_RL),
    "pqt": _RL,
    "evolution": _RL,
    "ppo": (_STAND_IN, *_RL),
    "asha": _ASHA,
    "asha-bayes": _ASHA,
}
_BLOOD = "LCBench blood-transfusion-service-center"  # The stored results have no other's curves.
_IN_A_NAME = ", trainings="


@dataclass(frozen=True)
class Track:
    """Regrets are kept at each of the `marks`, which count queries or mean full trainings."""

    name: str
    families: tuple[str, ...]
    marks: tuple[int, ...] = (10, 25, 50, 100)
    unit: str = "queries"
    arguments: Mapping[str, Any] = field(default_factory=dict)
    note: str = ""

    @property
    def is_by_cost(self) -> bool:
        """Then each mark has a search of its own, since an agent may plan for its budget."""
        return self.unit != "queries"

    def benchmarks(self, family: str, sources: Mapping[str, Any]) -> Benchmarks:
        """Return those of a family, with no data loaded. `sources` is as for `benchmarks_in`."""
        return {
            name: Benchmark(env, {**own, **self.arguments}, rules)
            for name, (env, own, rules) in benchmarks_in(family, sources).items()
            if not self.is_by_cost or family != LCBENCH or name == _BLOOD
        }

    def available(
        self, sources: Mapping[str, Any], wanted: Sequence[str]
    ) -> tuple[list[str], list[str]]:
        """Return the families whose data can be had, and why each of the others is left out."""
        families = []
        reasons = []
        for family in wanted:
            try:
                for env, own, _ in self.benchmarks(family, sources).values():
                    # A fault in the user's own file is an error, which the run itself will raise.
                    if family != GRAPH and not (family == NB101 and own["data"]):
                        environment(env, own)
                families.append(family)
            except (NASGymError, ImportError) as error:
                reasons.append(f"{family} is left out: {error}")
        return families, reasons

    def with_budgets(self, benchmarks: Benchmarks) -> Benchmarks:
        """Return what is run. By cost, that is each benchmark once for each mark."""
        found = Benchmarks()
        for name, (env, own, rules) in benchmarks.items():
            if not self.is_by_cost:
                found[name] = Benchmark(env, own, rules)
                continue
            training = environment(env, own).kwargs["task"].mean_cost
            for mark in self.marks:
                cost = float(f"{mark * training:.6g}")  # The same on any machine.
                found[f"{name}{_IN_A_NAME}{mark}"] = Benchmark(env, own, {"cost": cost})
        return found


def without_mark(name: str) -> str:
    """Return the benchmark that one of `with_budgets` stands for."""
    return name.partition(_IN_A_NAME)[0]


STANDARD = Track("standard", FAMILIES)
NOISY = Track(
    "noisy",
    ("NB201-v0", "NBMacro-v0", "HPOLib-v0"),
    arguments={"noise": "run"},
    note="A query gives one run's score, and regret is by the mean of the winner's runs.",
)
CURVES = Track(
    "curves",
    ("QuickTune-v0", "NMT-v0", LCBENCH),
    marks=(5, 10, 20),
    unit="trainings",
    arguments={"multi_fidelity": True},
    note="A budget is the cost of so many mean trainings. A result that comes past it is not "
    "counted, and regret is by what the winner reaches in full.",
)
TRACKS = {track.name: track for track in (STANDARD, NOISY, CURVES)}
