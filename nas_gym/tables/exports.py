"""The exports of tuning tools: which columns are parameters, and how each run ended."""

import unicodedata
from collections.abc import Collection, Iterable
from enum import IntEnum
from typing import NamedTuple

from nas_gym.data.columns import folded
from nas_gym.tables.headers import words_of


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
        return spelt(column) in self.own.split(",")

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


class Ending(IntEnum):
    """How a run ended. Where columns disagree, the later one of these holds."""

    UNSAID = 0
    FINISHED = 1
    STOPPED = 2  # By something else than its architecture, for all we know.
    FAILED = 3


_FINISHED = {"complete", "completed", "finished", "success", "succeeded", "successful", "ok"}
_FINISHED |= {"done", "scored", "over_limit"}
_FAILED = {"fail", "failed", "failure", "error", "diverged", "nan", "oom"}
_STOPPED = {"pruned", "crashed", "killed", "preempted", "running", "stopped", "early_stopped"}
_STOPPED |= {"cancelled", "canceled", "timeout", "timed_out", "aborted", "abandoned"}
_BOOLEANS = {"true": True, "yes": True, "1": True, "1.0": True}
_BOOLEANS |= {"false": False, "no": False, "0": False, "0.0": False}


def _word(text: str) -> str:
    """Return a status without the class before it, as in TrialState.COMPLETE."""
    return spelt(text).rpartition("state.")[2].rpartition("status.")[2].rstrip(".")


def _flagged(column: str) -> Ending | None:
    """Return what a true value means in a column such as `diverged` or `is_finished`."""
    word = "_".join(word for word in words_of(column) if word not in ("is", "has", "was"))
    kinds = {Ending.FINISHED: _FINISHED, Ending.STOPPED: _STOPPED, Ending.FAILED: _FAILED}
    return next((ending for ending, words in kinds.items() if word in words), None)


def holds_statuses(column: str, texts: Iterable[str]) -> bool:
    """Say whether a column's values show that it is a status, though it is not called one."""
    words = set(map(_word, texts)) - {""}
    if _flagged(column) and words <= _BOOLEANS.keys():
        return True
    return bool(words & _FINISHED) and bool(words & (_FAILED | _STOPPED))


def ending_of(column: str, text: str, finished: Collection[str]) -> Ending:
    """Return what a status means. A word that is not known, or in `finished`, has not finished."""
    word = _word(text)
    if word in _FINISHED or word in map(_word, finished):
        return Ending.FINISHED
    if flagged := _flagged(column):
        if _BOOLEANS.get(word):
            return flagged
        if flagged is not Ending.FINISHED:
            return Ending.UNSAID
        return Ending.FAILED if "success" in words_of(column) else Ending.STOPPED
    if "code" in words_of(column) and _BOOLEANS.get(word) is False:
        return Ending.FINISHED
    if word == "terminated":  # Ray Tune says so too of a trial that its scheduler stopped.
        return Ending.UNSAID
    return Ending.FAILED if word in _FAILED else Ending.STOPPED
