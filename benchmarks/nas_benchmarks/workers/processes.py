"""Workers as processes on this machine."""

import contextlib
import logging
import os
import pickle
import re
import shutil
import signal
import subprocess
import sys
import threading
from functools import partial

from nas_benchmarks.workers.pool import Pool, Post
from nas_benchmarks.workers.worker import Reply
from nas_gym import ArgumentError

_log = logging.getLogger(__name__)
THREAD_VARIABLES = (
    *("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"),
    *("VECLIB_MAXIMUM_THREADS", "RAYON_NUM_THREADS", "LOKY_MAX_CPU_COUNT"),
)
# Unlike multiprocessing, this never runs the user's script again, which so needs no main guard.
_MAIN_MODULE = "nas_benchmarks.workers.script"


def usable_cores() -> int:
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return count or 1


def local_pool(workers: int, cpus: float | None, gpus: float = 0) -> Pool:
    """With `gpus` for each worker, there are no more workers than the devices have room for."""
    devices = _visible_devices() if gpus else []
    shares = device_shares(devices, gpus) if gpus else []
    if gpus and not shares:
        raise ArgumentError(f"gpus={gpus:g}, but this machine shows {len(devices)} GPU(s)")
    if gpus and len(shares) < workers:
        workers = len(shares)
        _log.warning(f"With gpus={gpus:g}, there is room for {workers} worker(s).")
    return Pool(workers, partial(_Process, _thread_counts(workers, cpus), shares))


def _thread_counts(workers: int, cpus: float | None) -> dict[str, str]:
    """Without `cpus`, a worker has its share of the cores, unless the user has asked for fewer."""
    if cpus:
        return dict.fromkeys(THREAD_VARIABLES, str(max(1, int(cpus))))
    counts = [max(1, usable_cores() // workers)]
    if torch := sys.modules.get("torch"):
        counts.append(torch.get_num_threads())
    # The libraries' own variables would override this one, which they all fall back on.
    if (general := os.environ.get("OMP_NUM_THREADS", "")).isdecimal() and int(general):
        counts.append(int(general))
    return {name: os.environ.get(name) or str(min(counts)) for name in THREAD_VARIABLES}


def _visible_devices() -> list[str]:
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [name for name in map(str.strip, visible.split(",")) if name not in ("", "-1")]
    listed = shutil.which("nvidia-smi") and subprocess.getoutput("nvidia-smi -L")
    return list(map(str, range(len(re.findall(r"^GPU \d+", listed or "", re.MULTILINE)))))


def device_shares(devices: list[str], gpus: float) -> list[str]:
    """Return the devices of each worker that fits. Fractions of different devices do not add up."""
    if gpus > 1 and gpus % 1:
        raise ArgumentError(f"gpus must be a fraction of one device, or a whole number, not {gpus}")
    if gpus < 1:
        return devices * int(1 / gpus + 1e-9)
    each = int(gpus)
    return [",".join(devices[k : k + each]) for k in range(0, len(devices) - each + 1, each)]


class _Process:
    def __init__(self, threads: dict[str, str], shares: list[str], index: int, post: Post) -> None:
        variables = dict(threads)
        if shares:
            variables["CUDA_VISIBLE_DEVICES"] = shares[index]
        variables["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, sys.path))
        lifeline = os.pipe() if sys.platform == "linux" else ()
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", _MAIN_MODULE, *map(str, lifeline[:1])],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | variables,
            pass_fds=lifeline[:1],
            process_group=None if sys.platform == "win32" else 0,  # Ctrl-C is for the driver alone.
        )
        if lifeline:
            os.close(lifeline[0])
        self._threads = [
            threading.Thread(target=self._listen, args=(post,), daemon=True),
            threading.Thread(target=self._bury, args=lifeline[1:], daemon=True),
        ]
        for thread in self._threads:
            thread.start()

    def send(self, kind: str, number: int, payload: bytes) -> None:
        assert self._process.stdin
        with contextlib.suppress(OSError):  # If it has died, the listener says so.
            pickle.dump((kind, number, payload), self._process.stdin)
            self._process.stdin.flush()

    def kill(self) -> None:
        assert self._process.stdin
        self._process.kill()
        self._threads[1].join()
        with contextlib.suppress(OSError):
            self._process.stdin.close()

    def _listen(self, post: Post) -> None:
        assert self._process.stdout
        with self._process.stdout as source, contextlib.suppress(EOFError, pickle.UnpicklingError):
            while True:
                post(pickle.load(source))
        status = self._process.wait()
        cause = f"exited with status {status}" if status >= 0 else f"got signal {-status}"
        hint = ", as it does when memory runs out" if status == -9 else ""
        post(Reply("died", 0, f"the worker {cause}{hint}"))

    def _bury(self, *lifeline: int) -> None:
        """Once the worker is gone, so are the processes that its jobs started."""
        self._process.wait()
        if sys.platform != "win32":
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
        for end in lifeline:
            os.close(end)
