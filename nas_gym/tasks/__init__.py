"""The small tasks, a file each, and what they share."""

ENVIRONMENTS = {
    "CountSeq-v0": {"task": "count", "reduction": "bandit"},
    "NB101Bandit-v0": {"task": "nb101", "reduction": "bandit"},
    "NB101Editor-v0": {"task": "nb101", "reduction": "editor"},
    "NB101Tree-v0": {"task": "nb101", "reduction": "tree"},
    "NBGraph-v0": {"task": "graph", "reduction": "bandit"},
    "NB201-v0": {"task": "nas_gym.tasks.nb201:NB201Task", "reduction": "bandit"},
    "NBMacro-v0": {"task": "nas_gym.tasks.macro:MacroTask", "reduction": "bandit"},
    "HPOLib-v0": {"task": "nas_gym.tasks.hpolib:HPOLibTask", "reduction": "bandit"},
    "LCBench-v0": {"task": "nas_gym.tasks.lcbench:LCBenchTask", "reduction": "bandit"},
    "TransNAS-v0": {"task": "nas_gym.tasks.transnas:TransNASTask", "reduction": "bandit"},
    "QuickTune-v0": {"task": "nas_gym.tasks.quicktune:QuickTuneTask", "reduction": "bandit"},
    "NMT-v0": {"task": "nas_gym.tasks.nmt:NMTTask", "reduction": "bandit"},
    "Generated-v0": {"task": "nas_gym.generated.task:GeneratedTask", "reduction": "bandit"},
    "NASTable-v0": {"task": "table", "reduction": "bandit"},
    "TextClsWideDeep-v0": {"task": "text", "reduction": "bandit"},
}
