"""The small tasks, a file each, and what they share."""

ENVIRONMENTS = {
    "CountSeq-v0": {"task": "count", "reduction": "bandit"},
    "NB101Bandit-v0": {"task": "nb101", "reduction": "bandit"},
    "NB101Editor-v0": {"task": "nb101", "reduction": "editor"},
    "NB101Tree-v0": {"task": "nb101", "reduction": "tree"},
    "NBGraph-v0": {"task": "graph", "reduction": "bandit"},
    "NASTable-v0": {"task": "table", "reduction": "bandit"},
    "TextClsWideDeep-v0": {"task": "text", "reduction": "bandit"},
}
