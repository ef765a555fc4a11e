"""The exports of tuning tools: which columns are parameters, and which are the tool's own."""

import re
import unicodedata
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from nas_gym.data.columns import Column, Table, folded
from nas_gym.kernels.jit import Array


def spelt(text: str) -> str:
    """Return a column's name or a status in lower case, with underscores between its words."""
    return "_".join(folded(unicodedata.normalize("NFKC", text)).split())


class Tool(NamedTuple):
    """Names are as `spelt` gives them."""

    name: str
    prefixes: tuple[str, ...]  # Of its parameters' columns. Empty if it does not mark them.
    own: str  # Columns that it writes itself, between commas.
    needed: int  # How many of those show that a file is the tool's.
    progress: str = ""  # The column that says how long a run had trained.

    def owns(self, column: str) -> bool:
        name = spelt(column)
        return name in self.own.split(",") or name.startswith(("system_attrs_", "tags.mlflow."))

    def parameter(self, column: str) -> str | None:
        """Return the name that the user gave a parameter, or None if the column is not one."""
        name = spelt(column)
        return next((name.removeprefix(k) for k in self.prefixes if name.startswith(k)), None)


SCIKIT_LEARN = Tool(
    "scikit-learn",
    ("param_",),
    "params,mean_fit_time,mean_test_score,rank_test_score,iter",
    1,
    "n_resources",
)
_TOOLS = (
    SCIKIT_LEARN,
    Tool("Optuna", ("params_",), "number,value,values_0,state,datetime_start,duration", 2),
    Tool("MLflow", ("params.", "params/"), "run_id,experiment_id,artifact_uri", 0),
    Tool(
        "Ray Tune",
        ("config/", "config."),
        "trial_id,done,should_checkpoint,checkpoint_dir_name,experiment_tag,hostname,node_ip,pid,"
        "iterations_since_restore",
        0,
        "training_iteration",
    ),
    # Its status is that of the moment of a report, so it does not say how a trial ended.
    Tool("Syne Tune", ("config_",), "st_status,st_decision,st_tuner_time", 1, "st_worker_iter"),
    Tool(
        "MLflow",
        (),
        "start_time,duration,run_id,name,run_name,source_type,source_name,user,status,created,"
        "source,version,models,description",
        4,
    ),
    Tool(
        "W&B",
        (),
        "name,state,notes,user,tags,created,runtime,sweep,id,agent,group,job_type,hostname,"
        "description,commit,github,gpu_count,gpu_type,end_time,updated,_wandb,_step,_runtime,"
        "_timestamp",
        3,
    ),
    Tool(
        "Ax",
        (),
        "trial_index,arm_name,trial_status,status_reason,fail_reason,reason,generation_method,"
        "generation_node,is_feasible,time_created,time_completed",
        2,
    ),
)


def tool_of(columns: Collection[str]) -> Tool | None:
    """Return the tool that wrote a file with these columns, if it is one that we know."""
    found = {
        tool: sum(map(tool.owns, columns))
        for tool in _TOOLS
        if not tool.prefixes or any(map(tool.parameter, columns))
    }
    fitting = [tool for tool, count in found.items() if count >= tool.needed]
    return max(fitting, key=lambda tool: (bool(tool.prefixes), found[tool]), default=None)


def exact_parameters(table: Table) -> dict[str, Column]:
    """Return those parameters of scikit-learn in which one number stands for two settings.

    It writes a max_features of 1, one feature, and of 1.0, all features, both as 1.0. Only its
    column `params` keeps them apart, and the columns that are returned are spelt as they are there.
    """
    columns = {spelt(name): column for name, column in table.columns.items()}
    exact = {}
    for name in table.columns:
        if not (parameter := SCIKIT_LEARN.parameter(name)):
            continue
        texts = list(map(str, columns.get(f"params/{parameter}", ())))  # In JSON, it is nested.
        if "params" in columns:
            pattern = re.compile(
                rf"'{re.escape(parameter)}': (?:np\.\w+\()?([-+\d.e]+)\)?[,}}]", re.I
            )
            found = (pattern.search(str(settings)) for settings in columns["params"])
            texts = [
                m[1] if m else cell for m, cell in zip(found, table.columns[name], strict=True)
            ]
        spellings = set(map(str, texts))
        if any(f"{text}.0" in spellings for text in spellings):
            exact[name] = Column(texts, np.arange(len(texts)))
    return exact


def parent_runs(table: Table, runs: Array) -> Array:
    """Return a mask of the rows that MLflow names as the parent of one of those runs."""
    columns = {spelt(name): column for name, column in table.columns.items()}
    parents = columns.get("tags.mlflow.parentrunid") or columns.get("parent_run_id")
    if parents is None or "run_id" not in columns:
        return np.zeros(len(runs), bool)
    named = set(parents.distinct(runs)[0]) - {""}
    return np.array([run in named for run in columns["run_id"]])
