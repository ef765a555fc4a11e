"""The leaderboard's rows that are no built-in agents: peers and controls. A run may name them."""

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
    "tpe-hyperband": f"{_RANKING}.tpe:Hyperband",
    "syne-tune-asha": f"{_RANKING}.stoppers:SyneTuneASHA",
    "best-three": f"{_RANKING}.stoppers:BestThree",
    "asha-bayes": f"{_RANKING}.stoppers:ASHAWithBayes",
}


def importable(name: str) -> str:
    """Return what `make_agent` takes for the name of an agent or of a row."""
    return ROWS.get(name, name)
