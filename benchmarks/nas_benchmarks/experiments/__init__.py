"""The experiments. A module declares each under its name in capitals, such as EVO_NAS_FIG2."""

EXPERIMENTS = {
    "reductions-fig2": "Reductions paper, Figure 2: Bandit and Editor against the baselines",
    "reductions-fig3": "Reductions paper, Figure 3: latent Bandit policies",
    "reductions-fig4": "Reductions paper, Figure 4: start states, and Tree",
    "reductions-fig5": "Reductions paper, Figure 5: how Editor episodes end",
    "reductions-fig6": "Reductions paper, Figure 6: penalising invalid cells",
    "reductions-rewards": "Reductions paper, A.2: reward maps",
    "reductions-fresh": "Reductions paper, A.4: evolution with and without fresh samples",
    "reductions-readings": "Reductions paper: Editor under other readings of what it leaves unsaid",
    "reductions-samples": "Reductions paper: Figure 2b, counting cached proposals as samples",
    "evo-nas-fig2": "Evo-NAS paper, Figure 2: REINFORCE against PQT",
    "evo-nas-fig3": "Evo-NAS paper, Figure 3: the agents on learning to count",
    "evo-nas-lengths": "Evo-NAS paper: the ranking for n = 10, 20 and 50",
    "evo-nas-readings": "Evo-NAS paper: the agents under other readings of what it leaves unsaid",
    "evo-nas-fig4": "Evo-NAS paper, Figures 4 and 7, Tables 2 and 5: the agents on text",
    "evo-nas-fig5": "Evo-NAS paper, Figure 5: rewards during long text searches",
    "evo-nas-fig6": "Evo-NAS paper, Figure 6: accuracy and ROC-AUC as rewards",
    "evo-nas-trainers": "Evo-NAS paper, 5.2: PQT against REINFORCE on text",
    "nb201-table": "NAS-Bench-201's usual table: 12,000 seconds of search, then test accuracy",
    "leaderboard": "Every agent on every lookup benchmark",
    "learning-to-search": "Agents that use past data sets, on data sets that they never saw",
}
ON_TEXT = ("evo-nas-fig4", "evo-nas-fig5", "evo-nas-fig6", "evo-nas-trainers")


def module_of(name: str) -> str:
    """Return the module that declares an experiment: its paper's, or else one of its own name."""
    if name.startswith("evo-nas-"):
        return "evo_nas_text" if name in ON_TEXT else "evo_nas_counting"
    return "reductions" if name.startswith("reductions-") else name.replace("-", "_")
