"""Run rows of the leaderboard, store them in the package, and write the manual's tables.

python benchmarks/quality/baselines.py [--track curves] [--agents bayes,tpe --downloads DIR]

A run replaces the stored results of its own agents, and leaves the others. With no agents, only
the tables and pictures are written.
"""

import re
from pathlib import Path

import click

from nas_benchmarks import Leaderboard, leaderboard
from nas_benchmarks.api.ranking import run_on_track
from nas_benchmarks.ranking.standings import Standings, file_of
from nas_benchmarks.ranking.tracks import TRACKS, Track
from nas_benchmarks.study.methods import Benchmarks

DOCS = Path(__file__).parents[2] / "docs"
PAGE = DOCS / "results" / "leaderboard.md"
IN_THE_README = ("random", "evolution", "meta-editor", "optuna-gp", "bayes")


def page() -> str:
    """Return the page, with each table in the place that has its track and its name.

    A sentence of the tables' notes is given only the first time.
    """
    tables = {
        f"{track} {table.name}": table
        for track in TRACKS
        for table in leaderboard(track=track).tables()
    }

    said: set[str] = set()

    def fill(place: re.Match[str]) -> str:
        table, _, notes = tables[place[1]].markdown().partition("\n\n")
        new = [sentence for sentence in re.split(r"(?<=\.) ", notes) if sentence not in said]
        said.update(new)
        parts = (f"<!-- {place[1]} -->", table, " ".join(new), "<!-- end -->")
        return "\n\n".join(filter(None, parts))

    text = PAGE.read_text("utf-8")
    return re.sub(r"<!-- (\S+ \S+) -->.*?<!-- end -->", fill, text, flags=re.DOTALL)


def run(track: Track, agent: str, seeds: int, sources: dict[str, str | None]) -> Standings:
    benchmarks = Benchmarks()
    for family in track.families:
        benchmarks |= track.benchmarks(family, sources)
    return Standings.of(run_on_track(track, benchmarks, [agent], seeds=seeds), track)


def store(new: Standings) -> None:
    path = file_of(new.track)
    stored = Standings.load(path) if path.exists() else new
    _, reasons = new.beside(stored)
    if reasons:
        raise click.ClickException(reasons[0])
    Standings(new.benchmarks, stored.agents | new.agents, new.track).save(path)


@click.command()
@click.option("--track", type=click.Choice(list(TRACKS)), default="standard")
@click.option("--agents", default="", help="Each is stored when it ends.")
@click.option("--seeds", default=100)
@click.option("--data", help="The stand-in for NAS-Bench-101, which the standard track needs.")
@click.option("--downloads", help="A folder of the other families' files.")
def main(track: str, agents: str, seeds: int, **sources: str | None) -> None:
    for agent in filter(None, agents.split(",")):
        store(run(TRACKS[track], agent, seeds, sources))
    PAGE.write_text(page(), "utf-8")
    board = leaderboard()
    board.figure().savefig(DOCS / "pictures" / "leaderboard.png", dpi=200)
    few = {agent: board.standings.agents[agent] for agent in IN_THE_README}
    figure = Leaderboard(Standings(board.standings.benchmarks, few)).figure()
    figure.savefig(DOCS / "pictures" / "regret.png", dpi=150)


if __name__ == "__main__":
    main()
