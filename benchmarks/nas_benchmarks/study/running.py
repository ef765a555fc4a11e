"""Running a plan, in a run folder or without one."""

import logging
from collections.abc import Callable
from pathlib import Path

from nas_benchmarks.fingerprints.fingerprint import noting_side_effects
from nas_benchmarks.reporting.folder import check_run_folder
from nas_benchmarks.runs.plan import Compute, Plan
from nas_benchmarks.runs.results import Folder, Results
from nas_benchmarks.runs.store import Run
from nas_benchmarks.study import changes, edits
from nas_benchmarks.study.arms import Arm
from nas_benchmarks.study.schedule import run_searches
from nas_gym import ArgumentError
from nas_gym.errors import warn
from nas_gym.files import writable_folder
from nas_gym.search.record_files import SUFFIX
from nas_gym.trial_folders import holds_trials
from nas_gym.wrappers import Record

# Takes a plan, and the blank records of its arms if the run has begun.
Build = Callable[[Plan, dict[str, Record]], list[Arm]]
_log = logging.getLogger(__name__)


def blank_records(arms: list[Arm], compute: Compute) -> list[Record]:
    """Return each arm's record before it starts, or refuse an arm that cannot run."""
    if (compute.parallel or 1) > 1 and not arms[0].trained:
        raise ArgumentError("parallel is for trained tasks; on a lookup task, use simulate")
    if compute.parallel is None and (compute.workers or 1) > 1 and not arms[0].trained:
        _log.warning("One search of a lookup task needs no workers; see --simulate.")
    told = [arm for arm in arms if arm.first or arm.past]
    if deaf := dict.fromkeys(arm.name for arm in told if not arm.has_proposer):
        _log.warning(
            f"The results of start and past count and may win, but {', '.join(deaf)} cannot "
            "learn from them: that takes an agent with ask and tell, in the bandit reduction"
        )
    return [arm.blank_record for arm in arms]


@noting_side_effects()
def start(
    plan: Plan, build: Build, out: Folder | None, progress: bool, same_scores: bool = False
) -> Results:
    """The plan is stored before the data loads, so that even an early kill can be resumed."""
    if out is None:
        arms = build(plan, {})
        blank_records(arms, plan.compute)
        return run_searches(arms, plan, None, progress)
    existed = isinstance(out, str | Path) and Path(out).expanduser().exists()
    folder = writable_folder(out)
    check_run_folder(folder)
    with Run(folder, write=True, create=True) as run:
        if run.started:
            return _again(run, plan, build, progress, same_scores)
        try:
            has_results = any(folder.glob(f"*{SUFFIX}")) or (folder / "model").exists()
            if has_results or holds_trials(folder):
                raise ArgumentError(f"{out} holds another run's results: choose another folder")
            run.set_plan(plan, [])
            arms = build(plan, {})
            run.set_plan(plan, blank_records(arms, plan.compute))
        except Exception:
            run.discard()
            if not existed:
                folder.rmdir()
            raise
        return carry_on(run, plan, arms, progress)


def _again(run: Run, asked: Plan, build: Build, progress: bool, same_scores: bool) -> Results:
    """Carry on, if this is the call that began the run. Its budget may be larger."""
    plan = changes.same_plan(run, asked)
    arms = take_up(run, plan, build(plan, run.blanks()), same_scores, is_same_call=True)
    _log.warning(f"{run.folder} holds this run already, so it carries on from there.")
    return carry_on(run, plan, arms, progress)


def take_up(
    run: Run,
    plan: Plan,
    arms: list[Arm],
    same_scores: bool,
    is_same_call: bool = False,
    retry_failed: bool = False,
) -> list[Arm]:
    """Store the plan with which a run goes on, and return its arms. A refusal changes nothing."""
    arms, edited = edits.carried_on(run, arms, retry_failed)
    blanks = blank_records(arms, plan.compute)
    changed = changes.refuse_changes(run, plan, arms)
    if not same_scores:
        edits.refuse(run, edited, is_same_call)
    _remember_stored(run, plan, arms)
    changes.refuse_rejected(run, arms)
    for what in changed:
        warn(f"{what} has changed; earlier results are kept.")
    run.set_plan(plan, blanks)
    return arms


def _remember_stored(run: Run, plan: Plan, arms: list[Arm]) -> None:
    """A known metric that is measured again, such as a timing, might rule a stored trial out."""
    for arm in arms:
        if not arm.trained:
            continue
        for seed in plan.seeds:
            for choices, outcome in run.outcomes(arm.label, str(seed), models=False).items():
                arm.task.remember(choices, outcome)


def carry_on(
    run: Run, plan: Plan, arms: list[Arm], progress: bool, retry_failed: bool = False
) -> Results:
    """Run the searches that the folder lacks, and write its report."""
    from nas_benchmarks.study.experiments import write_report  # It loads Matplotlib.

    results = run_searches(arms, plan, run, progress, retry_failed)
    return write_report(results, run.folder, run)
