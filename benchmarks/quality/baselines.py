"""Store a finished leaderboard run in the package, and write the manual's tables and pictures.

python benchmarks/quality/baselines.py [RUN]

A run replaces the stored results of its own agents on its own benchmarks, and leaves the others.
"""

import re
import sys
from pathlib import Path

from nas_benchmarks import Leaderboard, leaderboard, load_results
from nas_benchmarks.ranking.standings import BASELINES, Standings

DOCS = Path(__file__).parents[2] / "docs"
PAGE = DOCS / "results" / "leaderboard.md"
IN_THE_README = ("random", "evolution", "meta-editor", "bayes")


def page(board: Leaderboard) -> str:
    """Return the page, with each table in the place that has its name."""
    tables = {table.name: table for table in board.tables()}

    def fill(place: re.Match[str]) -> str:
        return f"<!-- {place[1]} -->\n\n{tables[place[1]].markdown()}\n\n<!-- end -->"

    return re.sub(r"<!-- (\S+) -->.*?<!-- end -->", fill, PAGE.read_text("utf-8"), flags=re.DOTALL)


def updated(stored: Standings, run: Standings) -> Standings:
    _, reasons = run.beside(stored)
    if reasons and stored.agents.keys() - run.agents.keys():
        sys.exit(reasons[0])
    agents = {agent: stored.agents.get(agent, {}) | own for agent, own in run.agents.items()}
    return Standings(stored.benchmarks | run.benchmarks, stored.agents | agents)


def main() -> None:
    if len(sys.argv) > 1:
        updated(Standings.load(), Standings.of(load_results(sys.argv[1]))).save(BASELINES)
    board = leaderboard()
    PAGE.write_text(page(board), "utf-8")
    board.figure().savefig(DOCS / "pictures" / "leaderboard.png", dpi=200)
    few = {agent: board.standings.agents[agent] for agent in IN_THE_README}
    figure = Leaderboard(Standings(board.standings.benchmarks, few)).figure()
    figure.savefig(DOCS / "pictures" / "regret.png", dpi=150)


if __name__ == "__main__":
    main()
