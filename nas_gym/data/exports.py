"""The exports of tuning tools: which columns are parameters, and which rows finished."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nas_gym.data.columns import Table


class Tool(NamedTuple):
    name: str
    prefix: str  # Of its parameters' columns. Empty if it does not mark them.
    own: str  # Columns that it writes itself, between commas.
    needed: int  # How many of those show that a file is the tool's.


_TOOLS = (
    Tool("scikit-learn", "param_", "params,mean_fit_time,mean_test_score,rank_test_score", 1),
    Tool("Optuna", "params_", "number,state,datetime_start", 1),
    Tool("MLflow", "params.", "", 0),
    Tool("Ray Tune", "config/", "", 0),
    Tool(
        "MLflow",
        "",
        "Start Time,Duration,Run ID,Name,Run Name,Source Type,Source Name,User,Status,Created,"
        "Source,Version,Models,Dataset,Description",
        4,
    ),
    Tool(
        "W&B",
        "",
        "Name,State,Notes,User,Tags,Created,Runtime,Sweep,ID,Agent,Group,Job Type,Hostname,"
        "Description,Commit,GitHub,GPU Count,GPU Type,End Time,Updated,_wandb,_step,_runtime,"
        "_timestamp",
        3,
    ),
    Tool(
        "Ax",
        "",
        "trial_index,arm_name,trial_status,status_reason,fail_reason,reason,generation_method,"
        "generation_node,is_feasible,time_created,time_completed",
        2,
    ),
)
_FINISHED = {"complete", "completed", "finished", "terminated", "success", "ok", "done", ""}
_UNFINISHED = {"fail", "failed", "pruned", "crashed", "killed", "error", "preempted"}
_UNFINISHED |= {"running", "waiting", "scheduled", "pending", "paused", "new", "stopped"}
_UNFINISHED |= {"candidate", "staged", "dispatched", "abandoned", "early_stopped", "stale"}


def tool_of(names: Iterable[str]) -> Tool | None:
    """The tool that wrote a file with these columns, if it is one that we know."""
    names = set(names)
    found = {
        tool: len(names.intersection(tool.own.split(",")))
        for tool in _TOOLS
        if any(name.startswith(tool.prefix) for name in names)
    }
    fitting = [tool for tool, count in found.items() if count >= tool.needed]
    return max(fitting, key=lambda tool: (bool(tool.prefix), found[tool]), default=None)


def candidates(tool: Tool | None, names: Iterable[str]) -> list[str]:
    """The columns that are parameters, or where the tool does not say, those that may be."""
    if tool is None:
        return list(names)
    return [k for k in names if k.startswith(tool.prefix) and k not in tool.own.split(",")]


def states(table: Table, names: Iterable[str]) -> tuple[str, list[str], NDArray[Any]] | None:
    """Of a column that says how each run ended: its name, its texts, and each row's place among
    those, or -1 if the run finished. A word that we do not know is not taken for finished."""
    from_a_tool = tool_of(table.columns) is not None
    for name in names:
        if name.lower() in ("state", "status", "trial_status"):
            texts, codes = table.columns[name].distinct()
            words = [text.strip().lower().rpartition(".")[2] for text in texts]
            known = set(words) & (_FINISHED | _UNFINISHED)
            if known == set(words) or (known - {""} and (from_a_tool or known & _UNFINISHED)):
                return name, texts, np.where(np.isin(words, list(_FINISHED))[codes], -1, codes)
    return None
