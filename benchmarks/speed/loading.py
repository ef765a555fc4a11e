"""Importing the package, converting a NAS-Bench-101 file, and opening it and other tables."""

import itertools
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any

from measure import Row

_IMPORT = """
import time, gymnasium
start = time.perf_counter()
import nas_gym
print(time.perf_counter() - start)
"""
_OPEN = """
import json, sys, time
from nas_gym.nb101 import NASBench101
def megabytes(field):
    lines = open("/proc/self/status").read().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024 / 1e6
before, start = megabytes("RssAnon"), time.perf_counter()
table = NASBench101(sys.argv[1])
seconds = time.perf_counter() - start
for name in ("shapes", "cells", "encodings", f"mean-{table.epochs[-1]}"):
    table.arrays[name].max()
print(json.dumps([seconds, megabytes("VmHWM"), megabytes("RssAnon") - before]))
"""
_MAKE = """
import json, resource, sys, time, gymnasium, nas_gym
arguments = json.loads(sys.argv[2])
gymnasium.make("NBGraph-v0").reset()  # So that imports and kernels are not timed.
start = time.process_time()
gymnasium.make(sys.argv[1], **arguments)
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
print(json.dumps([time.process_time() - start, peak]))
"""


def _python(code: str, *arguments: str, **variables: str) -> Any:
    command = [sys.executable, "-c", code, *arguments]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, check=True)
    return json.loads(done.stdout)


def rows(data: str) -> Iterator[Row]:
    added = median(_python(_IMPORT) for _ in range(5))
    yield Row("import nas_gym, after gymnasium", f"{added:.3f} s", target="0.1 s")
    with tempfile.TemporaryDirectory() as home:
        fresh = {"NAS_GYM_HOME": home, "NUMBA_CACHE_DIR": home}
        seconds, peak, _ = _python(_OPEN, data, **fresh)
        first = f"{seconds:.1f} s, {peak:.0f} MB"
        yield Row("Conversion, with compilation", first, target="10 s, 500 MB")
        seconds, _, private = _python(_OPEN, data, **fresh)
        later = f"{seconds:.3f} s, {private:.1f} MB unshared"
        yield Row("A later open, in a new process", later, target="0.1 s")

        table = Path(home, "table.csv")
        combinations = enumerate(itertools.product(range(10), repeat=6))
        lines = (f"{','.join(f'op{k}' for k in row)},{n % 997 / 997}\n" for n, row in combinations)
        table.write_text("a,b,c,d,e,f,score\n" + "".join(lines))
        seconds, peak = _python(_MAKE, "NASTable-v0", json.dumps({"data": str(table)}))
        yield Row("NASTable-v0 on a million rows of CSV", f"{seconds:.1f} CPU s, {peak:.0f} MB")

    _python(_MAKE, "HPOLib-v0", "{}")
    seconds, _ = _python(_MAKE, "HPOLib-v0", "{}")
    yield Row("A later open of HPOLib-v0, in a new process", f"{1000 * seconds:.0f} CPU ms")
