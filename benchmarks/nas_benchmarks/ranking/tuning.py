"""The benchmarks on which the built-in agents' designs and defaults were chosen."""

_LCBENCH = tuple(f"LCBench {name}" for name in ("Fashion-MNIST", "higgs", "covertype", "vehicle"))
_RL = ("NB201 cifar100", "cora", "citeseer", *_LCBENCH)
_STAND_IN = "NAS-Bench-101"

TUNED_ON = {
    "bayes": (_STAND_IN, *_RL, "cs", "photo"),
    "meta-rl": _RL,
    "reinforce": (_STAND_IN, *_RL),
    "pqt": _RL,
    "ppo": (_STAND_IN, *_RL),
}
