"""Which searches of a study have finished, and the bar that shows it."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager

from nas_benchmarks.runs.plan import Plan
from nas_benchmarks.runs.results import Results
from nas_benchmarks.runs.store import Run
from nas_benchmarks.study.arms import Arm
from nas_gym.data.progress import progress_bar
from nas_gym.search.record import Record


class Tally:
    """It begins with what the run folder holds, and stores there each search that finishes."""

    def __init__(
        self, arms: Sequence[Arm], plan: Plan, run: Run | None, retry_failed: bool
    ) -> None:
        self.arms = arms
        self.plan = plan
        self.run = run
        self.retry_failed = retry_failed
        self.total = sum(len(plan.seeds[: arm.most_seeds]) for arm in arms)
        self.records: dict[str, dict[int | None, Record]] = {arm.label: {} for arm in arms}
        # The latest record of each search, even if it is to run on under a larger budget.
        self.latest: dict[tuple[str, int | None], Record] = {}
        self._earlier: dict[str, float] = defaultdict(float)  # Seconds, by arm.
        self._seconds: dict[str, dict[Hashable, float]] = defaultdict(lambda: defaultdict(float))
        self._shares: dict[tuple[str, int], float] = {}  # Of each batch under way, in seeds.
        if run:
            for arm in arms:
                self._take_over(arm, run)

    def _take_over(self, arm: Arm, run: Run) -> None:
        budget = arm.blank_record.protocol["budget"]
        for record, seconds in run.finished(arm.label):
            self.latest[arm.label, record.seed] = record
            retried = self.retry_failed and any(notes["fault"] for notes in record.trials.values())
            if record.protocol["budget"] == budget and not retried:
                self.records[arm.label][record.seed] = record
                self._earlier[arm.label] += seconds

    @property
    def done(self) -> int:
        return sum(map(len, self.records.values()))

    def unfinished(self, arm: Arm) -> list[int]:
        finished = self.records[arm.label]
        return [seed for seed in self.plan.seeds[: arm.most_seeds] if seed not in finished]

    @contextmanager
    def showing(self, progress: bool) -> Iterator[None]:
        layout = "{l_bar}{bar}| {elapsed}<{remaining}{postfix}"
        options = {"disable": not progress, "bar_format": layout, "miniters": 0}
        options["smoothing"] = 0  # Searches advance unevenly, so estimate from the whole run.
        with progress_bar("Searching", self.total, initial=self.done, **options) as self.bar:
            yield

    def show(self, arm: Arm, seeds: list[int], share: float) -> None:
        """Show that a batch of searches has spent that share of its budget."""
        self._shares[arm.label, seeds[0]] = len(seeds) * share
        self.bar.n = min(self.done + sum(self._shares.values()), self.total)
        self.bar.update(0)

    def add(
        self, arm: Arm, seeds: list[int], records: list[Record], seconds: float, worker: Hashable
    ) -> None:
        if self.run:
            self.run.add_records(records, seconds)
        self.records[arm.label].update(zip(seeds, records, strict=True))
        self._seconds[arm.label][worker] += seconds
        self.show(arm, seeds, 0)
        del self._shares[arm.label, seeds[0]]

    def results(self) -> Results:
        """An arm's time is that of the worker that spent longest on it."""
        results = Results({})
        for label, records in self.records.items():
            results.records[label] = [records[seed] for seed in self.plan.seeds if seed in records]
            longest = max(self._seconds[label].values(), default=0)
            results.search_seconds[label] = self._earlier[label] + longest
        return results
