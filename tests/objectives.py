"""Users' own tasks, well and badly behaved. Each call is logged in the file that CALLS names."""

import math
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from nas_gym import Objective

CHOICES = {"a": range(8), "b": range(8), "kind": ["x", "y"]}


def calls():
    """For each call so far: "start" or "end", its values, its process and the time."""
    path = Path(os.environ["CALLS"])
    return [tuple(line.split()) for line in path.read_text().splitlines()] if path.exists() else []


def log(event, *values):
    with open(os.environ["CALLS"], "a") as file:  # noqa: PTH123
        file.write(f"{event} {'-'.join(map(str, values))} {os.getpid()} {time.time()}\n")


def hill(a, b, kind, seed, pause=0.0):
    log("start", a, b, kind)
    time.sleep(pause)
    log("end", a, b, kind)
    score = 1 - ((a - 5) ** 2 + (b - 2) ** 2) / 100 - (kind == "x") / 10 + seed % 100 / 1e6
    return {"score": score, "test": score / 2, "cost": 1 + a}


def hill_until_halted(a, b, kind, seed):
    """Once HALT_AT trials have started, the next never ends, so a test may take its time."""
    if sum(call[0] == "start" for call in calls()) >= int(os.environ["HALT_AT"]):
        log("halt", a, b, kind)
        time.sleep(600)
    return hill(a, b, kind, seed, 0.01)


def misbehave(how):
    first = not any(call[1] == how for call in calls())
    log("start", how)
    if how == "killed" or (how == "killed_once" and first):
        os.kill(os.getpid(), signal.SIGKILL)
    if how == "hangs":
        time.sleep(600)
    if how == "hungry":
        bytearray(2**60)
    if how == "raises":
        raise ValueError("no such layer")
    return {"nan": math.nan, "text": "high"}.get(how, 0.5)


def hold_the_interpreter(a):
    child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
    log("start", child.pid)
    return 10**10**10  # Runs in native code, where no thread of the worker gets a turn.


def threads(a):
    import threadpoolctl

    return max(pool["num_threads"] for pool in threadpoolctl.threadpool_info())


WAYS = ["fine", "killed", "killed_once", "hangs", "hungry", "raises", "nan", "text"]
quick = Objective(CHOICES, hill)
halting = Objective(CHOICES, hill_until_halted)
uneven = Objective(CHOICES, lambda a, b, kind, seed: hill(a, b, kind, seed, 0.1 + (a == 0) * 1.5))
faulty = Objective({"how": WAYS}, misbehave, time_limit=3)
broken = Objective(CHOICES, lambda a, b, kind: log("start", a) or {}["weights"])
stubborn = Objective({"a": [1, 2]}, hold_the_interpreter)
threaded = Objective({"a": range(4)}, threads)
