"""All that only the databases of earlier formats need."""

from typing import Any

from nas_benchmarks.runs.plan import Plan

# For each earlier format, the statements that turn it into the next.
_STEPS = {
    1: (
        "CREATE TABLE shared (digest TEXT PRIMARY KEY, value TEXT NOT NULL)",
        "ALTER TABLE outcomes ADD COLUMN metrics TEXT NOT NULL DEFAULT '{}'",
        "ALTER TABLE outcomes ADD COLUMN fidelity REAL",
        "UPDATE plan SET plan = json_set(plan, '$.began_in_format', 1)",
    ),
    2: (
        "ALTER TABLE evaluations RENAME TO by_query",
        """CREATE TABLE evaluations (label TEXT, seed TEXT, number INTEGER, drawn INTEGER,
            proposals INTEGER, queries INTEGER, seconds REAL, choices TEXT,
            PRIMARY KEY (label, seed, number)) WITHOUT ROWID""",
        """INSERT INTO evaluations SELECT label, seed, queries - 1, drawn, proposals, queries,
            seconds, choices FROM by_query""",
        "DROP TABLE by_query",
    ),
}
_ON_SEVERAL_BENCHMARKS = (
    *("leaderboard", "learning-to-search"),
    *("evo-nas-fig4", "evo-nas-fig5", "evo-nas-fig6", "evo-nas-trainers"),
)


def migration(start: int) -> list[str]:
    """Return the statements that bring a database of that format to today's."""
    return [statement for old, steps in _STEPS.items() if old >= start for statement in steps]


def upgraded_plan(stored: dict[str, Any]) -> dict[str, Any]:
    """The one environment of `compare` used to have a field of its own."""
    if "env" not in stored:
        return stored
    env = stored.pop("env")
    if not stored.get("experiment") and not stored.get("benchmarks"):
        stored["benchmarks"] = {"": (env, {}, {})}
    return stored


def with_benchmark(stored: dict[str, Any], plan: Plan) -> dict[str, Any]:
    """A record's benchmark used to be a part of its agent's name."""
    several = any(plan.benchmarks) or plan.experiment in _ON_SEVERAL_BENCHMARKS
    if "benchmark" in stored or not several:
        return stored
    agent, _, benchmark = stored["agent"].partition(" on ")
    return stored | {"agent": agent, "benchmark": benchmark}
