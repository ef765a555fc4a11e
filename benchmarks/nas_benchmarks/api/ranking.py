"""The call that sets agents beside the leaderboard's stored results."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Unpack

from nas_benchmarks.api.options import StudyOptions
from nas_benchmarks.api.searching import run_suite
from nas_benchmarks.ranking.board import CAPTION, Leaderboard
from nas_benchmarks.ranking.families import NB101
from nas_benchmarks.ranking.standings import Standings
from nas_benchmarks.ranking.tracks import TRACKS, Track
from nas_benchmarks.reporting.folder import check_summary
from nas_benchmarks.rows import missing_package
from nas_benchmarks.runs.results import Folder, Results
from nas_benchmarks.study.arms import Agents, labelled
from nas_benchmarks.study.methods import Benchmarks
from nas_gym import ArgumentError, checks
from nas_gym.errors import warn
from nas_gym.files import writable_folder

_PAGE = "leaderboard.html"


def leaderboard(
    agents: Agents = (),
    *,
    track: str = "standard",
    families: Sequence[str] | None = None,
    seeds: int | Iterable[int] = 100,
    data: Folder | None = None,
    downloads: Folder | None = None,
    workers: int | None = None,
    out: Folder | None = None,
    same_scores: bool = False,
    progress: bool = False,
) -> Leaderboard:
    """Run your agents on the leaderboard's benchmarks, and set them beside the stored baselines.

    The baselines are not run again. A benchmark is left out, with a warning, if its data cannot be
    had, or if its data or rules differ from those of the stored results.

        print(leaderboard({"mine": my_agent}, families=["NBGraph-v0"]))

    Args:
        agents: Names or `Agent`s, in a list or in a dictionary by label. With none, nothing runs,
            and the result has the baselines alone.
        track: With "curves", agents may stop trials early, and budgets are of cost. With "noisy",
            a query gives one run's score.
        families: Ids of environments, such as "NB201-v0". By default, all of the track's.
        seeds: A list, or a count of seeds from 0.
        data: A NAS-Bench-101 file. It takes the place of the stored results' stand-in, so the
            baselines are run on it, for up to half an hour. An official one counts in the means.
        downloads: A folder of the other families' files, in place of downloads.
        workers: Processes, by default one.
        out: A folder for the run and for leaderboard.html. The same call again carries on there.
        same_scores: Carry on in `out` after an edit that changes no score.
        progress: Whether to show a progress bar.

    Returns:
        The leaderboard, which prints as its tables.
    """
    if isinstance(families, str) or (families is not None and not families):
        checks.refuse("families", "a list of ids", families)
    rules = TRACKS[checks.one_of("track", track, TRACKS)]
    named = families or rules.families
    wanted = [
        checks.one_of(f"each of families on the {track} track", name, rules.families)
        for name in named
    ]
    if out is not None:
        check_summary(writable_folder(out) / _PAGE)
    options: StudyOptions = {"workers": workers, "out": out, "progress": progress}
    baselines = Standings.stored(rules)
    left_out: list[str] = []
    if agents:
        benchmarks, left_out = _benchmarks(rules, wanted, data, downloads)
        own: StudyOptions = {"seeds": seeds, "same_scores": same_scores}
        results = run_on_track(rules, benchmarks, agents, **(options | own))
    if data is not None and NB101 in wanted:
        baselines, missing = _on_own_file(baselines, data, options)
        left_out += missing
    if not agents:
        names = (name for family in wanted for name in rules.benchmarks(family, {}))
        board = Leaderboard(baselines.only(names), left_out)
    else:
        standings, reasons = Standings.of(results, rules).beside(baselines)
        if not standings.benchmarks:
            raise ArgumentError(f"no benchmark can be compared. {reasons[0]}")
        for reason in reasons:
            warn(reason)
        kinds = {baselines.new_label(label): each.name for label, each in labelled(agents).items()}
        board = Leaderboard(standings, left_out + reasons, results, names=kinds)
    if out is not None:
        board.page = _write_page(board, writable_folder(out))
    return board


def run_on_track(
    track: Track, benchmarks: Benchmarks, agents: Agents, **options: Unpack[StudyOptions]
) -> Results:
    """Run agents on some of a track's benchmarks, under its budgets."""
    options["queries"] = None if track.is_by_cost else track.marks[-1]
    return run_suite(track.with_budgets(benchmarks), agents, **options)


def _on_own_file(
    stored: Standings, data: Folder, options: StudyOptions
) -> tuple[Standings, list[str]]:
    """Return the baselines with that file in the stand-in's place, and why any is missing."""
    benchmarks = stored.track.benchmarks(NB101, {"data": str(data)})
    (name,) = benchmarks
    out = options["out"]
    entries = stored.benchmarks
    agents = {}
    missing = []
    for agent, own in stored.agents.items():
        if package := missing_package(agent):
            missing.append(f"{agent} is left out: to run on {data}, it needs {package}.")
            warn(missing[-1])
            continue
        folder = out and writable_folder(out) / "baselines" / agent
        its: StudyOptions = {"seeds": len(own[name].at_marks), "out": folder}
        fresh = Standings.of(run_on_track(stored.track, benchmarks, [agent], **(options | its)))
        if not fresh.benchmarks[name].differences(stored.benchmarks[name]):
            return stored, []  # It is the stand-in itself.
        entries = entries | fresh.benchmarks
        agents[agent] = own | fresh.agents[agent]
    return Standings(entries, agents, stored.track), missing


def _benchmarks(
    track: Track, wanted: list[str], data: Folder | None, downloads: Folder | None
) -> tuple[Benchmarks, list[str]]:
    """Return those that can be run, and why each other family is left out."""
    arguments = {"data": str(data or "skip"), "downloads": downloads and str(downloads)}
    families, reasons = track.available(arguments, wanted)
    if NB101 in wanted and data is None:
        reason = f"{NB101} is left out: it needs your own file, as data."
        reasons.insert(0, reason)
    found = {k: v for family in families for k, v in track.benchmarks(family, arguments).items()}
    if not found:
        raise ArgumentError(f"no benchmark can be run. {' '.join(reasons)}")
    for reason in reasons:
        warn(reason)
    return found, reasons


def _write_page(board: Leaderboard, folder: Path) -> Path:
    from nas_benchmarks.reporting.page import Analysis, write_summary  # It loads Matplotlib.

    title = f"Leaderboard: {board.size}, {board.track.marks[-1]} {board.track.unit}"
    analysis = Analysis(title, CAPTION, [board.figure()])
    return write_summary(folder / _PAGE, analysis, board.tables(), board.left_out)
