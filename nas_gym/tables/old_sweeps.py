"""A table as it was read for run folders of formats 1 to 3, so that such a run can resume.

Its table was accepted then, and is known by its checksum, so nothing is checked here.
"""

import math

import numpy as np

from nas_gym.data.columns import UNNAMED, Table
from nas_gym.kernels.jit import Array
from nas_gym.listed import Runs
from nas_gym.tables.cells import Cells, LegacyCells
from nas_gym.tables.roles import TableArguments, rows_of_dataset
from nas_gym.tables.sweep import Reading, architectures, level_values, results

# A tool's prefix, its own columns, and how many of those showed that a file was the tool's.
_TOOLS = (
    ("param_", "params,mean_fit_time,mean_test_score,rank_test_score", 1),
    ("params_", "number,state,datetime_start", 1),
    ("params.", "", 0),
    ("config/", "", 0),
    (
        "",
        "Start Time,Duration,Run ID,Name,Run Name,Source Type,Source Name,User,Status,Created,"
        "Source,Version,Models,Dataset,Description",
        4,
    ),
    (
        "",
        "Name,State,Notes,User,Tags,Created,Runtime,Sweep,ID,Agent,Group,Job Type,Hostname,"
        "Description,Commit,GitHub,GPU Count,GPU Type,End Time,Updated,_wandb,_step,_runtime,"
        "_timestamp",
        3,
    ),
    (
        "",
        "trial_index,arm_name,trial_status,status_reason,fail_reason,reason,generation_method,"
        "generation_node,is_feasible,time_created,time_completed",
        2,
    ),
)
_IDS = {"id", "index", "trial", "config", "run", "number", "unnamed: 0", f"{UNNAMED}1"}
_FINISHED = {"complete", "completed", "finished", "terminated", "success", "ok", "done", ""}
_UNFINISHED = {"fail", "failed", "pruned", "crashed", "killed", "error", "preempted"}
_UNFINISHED |= {"running", "waiting", "scheduled", "pending", "paused", "new", "stopped"}
_UNFINISHED |= {"candidate", "staged", "dispatched", "abandoned", "early_stopped", "stale"}


def old_reading(table: Table, arguments: TableArguments, run_format: int) -> Reading:
    named = {role: table.name(name, role) for role, name in arguments.columns.items()}
    metrics = [table.name(name, "metrics") for name in arguments.metrics]
    measured = [name for role, name in named.items() if role != "dataset_column"]
    cells = (Cells if run_format > 1 else LegacyCells)(table, measured + metrics, arguments.decimal)
    names = [table.name(name, "choices") for name in arguments.choices or ()]
    free = [name for name in table.columns if name not in (*named.values(), *names)]
    prefix, own = _tool(table) if run_format > 1 else ("", [])
    status, finished = _status(table, free if run_format > 1 else [], bool(own))
    if not names:
        taken = own if prefix else [*own, *metrics, status]
        names = [name for name in free if name.startswith(prefix) and name not in taken]
        if prefix and "fidelity" in named:
            names = [name for name in names if not cells.are_equal(name, named["fidelity"])]

    rows = rows_of_dataset(table, named, arguments.dataset)
    given = len(rows)
    if "fidelity" in named:
        levels = cells.numbers(named["fidelity"], rows)
        given -= 0 if arguments.curves else int((levels < np.fmax.reduce(levels)).sum())
        rows = rows[~np.isnan(levels) if arguments.curves else levels == np.fmax.reduce(levels)]
    else:
        rows = rows[finished[rows]]
        if prefix and "training_iteration" in table.columns:
            lengths = cells.numbers("training_iteration", rows)
            columns = (cells.meanings(name, rows) for name in names)
            if not any([values[k] for k in codes] == lengths.tolist() for values, codes in columns):
                rows = rows[~(lengths < np.fmax.reduce(lengths))]
    if not arguments.curves:
        rows = rows[~np.isnan(cells.numbers(named["score"], rows))]

    every_dataset = "dataset_column" in named
    choices, encodings, owners = architectures(cells, names, rows, every_dataset)
    if run_format > 1 and not prefix and arguments.choices is None:
        for name in [k for k in names if k.lower() in _IDS and len(choices[k]) >= len(encodings)]:
            if others := [other for other in choices if other != name]:
                without = architectures(cells, others, rows, every_dataset)
                if name.startswith(UNNAMED) or len(without[1]) == len(encodings):
                    choices, encodings, owners = without
    runs = results(cells, named, metrics, rows, owners)
    listed = None
    if arguments.curves:
        runs, listed = _padded(runs, cells.numbers(named["fidelity"], rows), "cost" in named)
    left_out = given - len(rows)
    return Reading(named, choices, encodings, runs, listed, bool(arguments.minimise), left_out)


def _tool(table: Table) -> tuple[str, list[str]]:
    """Return the prefix and the own columns, of which there are none unless a tool fits."""
    fitting = [
        (prefix, own.split(","), count)
        for prefix, own, needed in _TOOLS
        if (count := len(table.columns.keys() & own.split(","))) >= needed
        and any(name.startswith(prefix) for name in table.columns)
    ]
    return max(fitting, key=lambda tool: (bool(tool[0]), tool[2]), default=("", list[str](), 0))[:2]


def _status(table: Table, names: list[str], from_a_tool: bool) -> tuple[str, Array]:
    """Return the column of statuses, and a mask of the rows that finished."""
    for name in names:
        if name.lower() in ("state", "status", "trial_status"):
            texts, codes = table.columns[name].distinct()
            words = [text.strip().lower().rpartition(".")[2] for text in texts]
            known = set(words) & (_FINISHED | _UNFINISHED)
            if known == set(words) or (known - {""} and (from_a_tool or known & _UNFINISHED)):
                return name, np.isin(words, list(_FINISHED))[codes]
    return "", np.ones(len(table.lines), bool)


def _padded(points: Runs, fidelities: Array, has_costs: bool) -> tuple[Runs, list[float]]:
    """A point with no row was a failed result."""
    levels, indices = np.unique(fidelities, return_inverse=True)
    keys = points.keys * len(levels) + indices
    missing = np.setdiff1d(np.arange((points.keys.max() + 1) * len(levels)), keys)
    keys = np.concatenate([keys, missing])

    def padded(column: Array) -> Array:
        return np.concatenate([column, np.full(len(missing), math.nan)])

    cost = padded(points.cost) if has_costs else levels[keys % len(levels)]
    test = None if points.test is None else padded(points.test)
    runs = Runs(keys, padded(points.score), cost, test, list(map(padded, points.metrics)))
    return runs, level_values(levels)
