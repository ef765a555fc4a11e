"""LearnToSearch-v1 and `meta-rl`, beside the `bayes` of another checkout, in turns.

git worktree add ../released 97dbdfe
python benchmarks/speed/learning.py ../released DOWNLOADS
"""

import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from typing import Any

import gymnasium as gym

from nas_benchmarks import compare

FAMILIES = ("NB201-v0", "NBGraph-v0", "LCBench-v0")


def per_proposal(env_id: str, agent: str, seeds: int, arguments: dict[str, Any]) -> float:
    compare(env_id, [agent], seeds=1, queries=20, env_kwargs=arguments)
    start = time.process_time()
    results = compare(env_id, [agent], seeds=seeds, queries=100, env_kwargs=arguments)
    return (time.process_time() - start) / sum(r.proposals for r in results.records[agent])


def per_step(task: tuple[str, dict[str, Any]]) -> float:
    envs = gym.make_vec("LearnToSearch-v1", 256, tasks=[task])
    observations, _ = envs.reset(seed=0)
    envs.step(envs.action_space.sample())
    start = time.process_time()
    for _ in range(50):
        observations = envs.step(observations[:, :, 0].argmax(1))[0]
    return (time.process_time() - start) / 50 / 256


def of_the_other(checkout: Path, env_id: str, arguments: dict[str, Any]) -> float:
    places = (checkout, checkout / "agents", checkout / "benchmarks", Path(__file__).parent)
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(str(p.resolve()) for p in places)}
    code = f"import learning; print(learning.per_proposal({env_id!r}, 'bayes', 10, {arguments!r}))"
    return float(subprocess.check_output([sys.executable, "-P", "-c", code], env=variables))


def main(other: Path, downloads: str) -> None:
    print("| Family | bayes, µs | Steps per proposal | On Generated-v0 | meta-rl, times faster |")
    for env_id in FAMILIES:
        arguments = {} if env_id == "NBGraph-v0" else {"data": downloads}
        turns = []
        for _ in range(3):
            bayes = of_the_other(other, env_id, arguments)
            ours = (
                per_step((env_id, arguments)),
                per_step(("Generated-v0", {})),
                per_proposal(env_id, "meta-rl", 128, arguments),
            )
            turns.append([bayes * 1e6, *(bayes / seconds for seconds in ours)])
        medians = (f"{median(column):.0f}" for column in zip(*turns, strict=True))
        print(f"| {env_id} | {' | '.join(medians)} |", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
