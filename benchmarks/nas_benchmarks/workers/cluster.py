"""Workers as actors on an existing Ray cluster (the ray extra). No disk is shared with them."""

import io
import logging
import socket
import sys
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import cloudpickle

from nas_benchmarks.fingerprints.own_modules import own_modules
from nas_benchmarks.workers import script
from nas_benchmarks.workers.pool import Pool, Post
from nas_benchmarks.workers.processes import THREAD_VARIABLES, device_shares
from nas_benchmarks.workers.worker import Host, Reply
from nas_gym import ArgumentError, NASGymError
from nas_gym.data.arrays import Mapped
from nas_gym.errors import MissingExtraError, require_extra

try:
    import ray
except ModuleNotFoundError as error:
    raise MissingExtraError("--ray", extra="ray") from error

PATIENCE = 300  # Seconds that a search waits when the cluster has no room for even one worker.


@contextmanager
def cluster_pool(address: str, workers: int | None, cpus: float, gpus: float) -> Iterator[Pool]:
    """By default, as many workers as the cluster has room for."""
    with ExitStack() as stack:
        if not ray.is_initialized():
            _connect(address)
            stack.callback(ray.shutdown)
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        room = sum(room_on(node, cpus, gpus) for node in nodes)
        if not room:
            raise ArgumentError(f"no node of the cluster has cpus={cpus:g} and gpus={gpus:g}")
        actors = ray.remote(_RayHost).options(
            num_cpus=cpus,
            num_gpus=gpus,
            scheduling_strategy="SPREAD",
            runtime_env={"env_vars": dict.fromkeys(THREAD_VARIABLES, str(max(1, int(cpus))))},
        )
        yield stack.enter_context(Pool(workers or room, partial(_Actor, actors), _pack, PATIENCE))


def room_on(node: Mapping[str, float], cpus: float, gpus: float) -> int:
    """Return how many workers fit on a node with those resources."""
    room = int(node.get("CPU", 0) / cpus + 1e-9)
    devices = list(map(str, range(int(node.get("GPU", 0)))))
    return min(room, len(device_shares(devices, gpus))) if gpus else room


class _RayHost(Host):
    def __init__(self) -> None:
        vars(sys.modules["__main__"])["__getattr__"] = script.__getattr__


def _connect(address: str) -> None:
    if address.startswith("ray://"):
        require_extra("An address with ray://", "ray", "grpc")
    try:
        if address != "auto":  # Ray itself would try a dead address for many minutes.
            parts = urlsplit(address if "://" in address else f"//{address}")
            if not parts.hostname or not parts.port:
                raise ValueError("the address must be auto, HOST:PORT or ray://HOST:PORT")
            socket.create_connection((parts.hostname, parts.port), timeout=10).close()
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, ValueError, RuntimeError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise NASGymError(f"cannot reach a Ray cluster at {address}: {cause}") from None


class _Actor:
    def __init__(self, actors: Any, index: int, post: Post) -> None:
        self._actor = actors.remote()
        self._post = post
        self.send("start", 0, b"")

    def send(self, kind: str, number: int, payload: bytes) -> None:
        self._actor.answer.remote(kind, number, payload).future().add_done_callback(self._report)

    def kill(self) -> None:
        ray.kill(self._actor)

    def _report(self, future: Future[Reply]) -> None:
        if error := future.exception():
            cause = " ".join(str(error).split())[:300]
            reason = f"the Ray worker was lost ({type(error).__name__}: {cause})"
            self._post(Reply("died", 0, reason))
        else:
            self._post(future.result())


class _WithData(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, item: object) -> Any:
        if isinstance(item, Mapped):
            return dict, (item.contents(),)
        return super().reducer_override(item)


def _pack(function: object) -> bytes:
    """Return a pickle with the data and the user's code themselves, not their paths and names."""
    with ExitStack() as stack, io.BytesIO() as file:
        for module in own_modules():
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        _WithData(file).dump(function)
        return file.getvalue()
