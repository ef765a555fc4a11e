"""An experiment from a paper: frozen settings, a figure, and the claims that they test."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from nas_benchmarks.reporting.curves import Groups
from nas_benchmarks.reporting.estimates import Claim, Tables
from nas_benchmarks.reporting.tables import Table
from nas_benchmarks.study.methods import Method
from nas_gym.search.record import Record

# For each measure, the smallest difference that counts. Every claim in that measure uses it, and
# a paper's words such as "slightly" and "dramatically" change nothing.
POINTS = 0.05  # Accuracy, ROC-AUC or correlation, out of 100: their means, spreads and tails.
SHARE = 0.05  # A share of runs or of cells, out of 1.
PERCENT = 5.0  # A relative gain, for what has no fixed scale: counting's reward, and trials.


class Reading(NamedTuple):
    """Methods to run as well, where we read the paper in the way that gives its result."""

    text: str  # What a claim that they change depends on.
    suffix: str  # Of their labels.
    methods: dict[str, Method]  # By the label of the method that each stands in for.


@dataclass(frozen=True)
class Experiment:
    """`methods` may be a function of the user's environment arguments, which it then applies."""

    methods: dict[str, Method] | Callable[[dict[str, Any]], dict[str, Method]]
    draw: Callable[[Groups], list[Figure]]
    judge: Callable[[Groups], list[Claim]]
    caption: str
    seeds: int
    rules: dict[str, Any]  # For `wrap_search`.
    quick_rules: dict[str, Any]
    varied: tuple[str, ...] = ()  # Items of the protocol in which the methods differ on purpose.
    keep: str = "improvements"
    shorten: Callable[[Record], Record] | None = None
    tables: Callable[[Groups], Tables] | None = None
    headline: Callable[[Groups], list[Table]] | None = None  # Tables that go before all else.
    # For tables that look things up in the data: it also takes the user's arguments.
    tables_from_data: Callable[[Groups, dict[str, Any]], Tables] | None = None
    quick_kwargs: dict[str, Any] = field(default_factory=dict)
    budgets: tuple[str, ...] = ()  # The limits that a user may set, if not just the usual one.
    reading: Reading | None = None
    takes_settings: bool = False  # Whether the user may change its agents' settings.
    settle: Callable[[dict[str, Any]], dict[str, Any]] = dict  # The arguments, as they are stored.


def by_dataset(groups: Groups) -> dict[str, Groups]:
    """Regroup the records of a run on several benchmarks, by benchmark and then by agent."""
    found: dict[str, dict[str, list[Record]]] = {}
    for records in groups.values():
        found.setdefault(records[0].benchmark, {})[records[0].agent] = records
    return dict(found)
