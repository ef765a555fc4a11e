"""The leaderboard's rows that are no built-in agents: peers and controls. A run may name them."""

from importlib.util import find_spec

from nas_agents import check_name
from nas_gym import ArgumentError

_RANKING = "nas_benchmarks.ranking"
# What a policy that has learnt nothing gets in each reduction of LearnToSearch-v1.
CONTROLS = {
    "editor-uniform": f"{_RANKING}.controls:UniformEditor",
    "editor-untrained": f"{_RANKING}.controls:UntrainedEditor",
    "candidates-uniform": f"{_RANKING}.controls:UniformCandidate",
    "candidates-untrained": f"{_RANKING}.controls:UntrainedCandidate",
}
ROWS = CONTROLS | {
    "tpe": f"{_RANKING}.tpe:TPE",
    "optuna-gp": f"{_RANKING}.tpe:GPSampler",
    "smac": f"{_RANKING}.smac:SMAC",
    "tpe-hyperband": f"{_RANKING}.tpe:Hyperband",
    "syne-tune-asha": f"{_RANKING}.stoppers:SyneTuneASHA",
    "best-three": f"{_RANKING}.stoppers:BestThree",
    "asha-bayes": f"{_RANKING}.stoppers:ASHAWithBayes",
}
_PACKAGES = {
    "tpe": ("optuna",),
    "optuna-gp": ("optuna", "torch"),
    "tpe-hyperband": ("optuna",),
    "smac": ("smac",),
    "syne-tune-asha": ("syne_tune",),
}


def missing_package(name: str) -> str | None:
    """Return a package that the row needs and that is not installed."""
    return next((package for package in _PACKAGES.get(name, ()) if not find_spec(package)), None)


def check_installed(name: str) -> None:
    if package := missing_package(name):
        raise ArgumentError(f"the agent {name} needs a package: pip install {package}")


def importable(name: str) -> str:
    """Return what `make_agent` takes for the name of an agent or of a row."""
    check_name(name, tuple(ROWS))
    return ROWS.get(name, name)
