"""The state that Python and its libraries keep outside any object, and that a trial could change.

No library is imported for this: one that is not in `sys.modules` has no state yet.
"""

import copy
import os
import sys
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from types import ModuleType
from typing import Any, NamedTuple

Values = dict[str, Any]  # By the name of each setting.


class Setting(NamedTuple):
    """`read` and `write` take the module, and `write` takes a value that `read` gave."""

    module: str
    read: Callable[[ModuleType], Any]
    write: Callable[[ModuleType, Any], object]


def _attribute(module: str, name: str) -> Setting:
    return Setting(
        module,
        lambda found: getattr(found, name),
        lambda found, value: setattr(found, name, value),
    )


def _functions(module: str, getter: str, setter: str) -> Setting:
    return Setting(
        module,
        lambda found: getattr(found, getter)(),
        lambda found, value: getattr(found, setter)(value),
    )


def _dtype_name(dtype: object) -> str:
    """A worker can unpickle the name without importing PyTorch."""
    return str(dtype).removeprefix("torch.")


def _autocast(device: str) -> Setting:
    def read(torch: ModuleType) -> tuple[bool, str]:
        return torch.is_autocast_enabled(device), _dtype_name(torch.get_autocast_dtype(device))

    def write(torch: ModuleType, value: tuple[bool, str]) -> None:
        enabled, dtype = value
        torch.set_autocast_enabled(device, enabled)
        torch.set_autocast_dtype(device, getattr(torch, dtype))

    return Setting("torch", read, write)


_inference = threading.local()


def _set_inference_mode(torch: ModuleType, enabled: bool) -> None:
    """PyTorch has no function for this: the mode lasts for as long as its block is open."""
    if block := vars(_inference).pop("block", None):
        block.__exit__(None, None, None)
    if torch.is_inference_mode_enabled() != enabled:
        _inference.block = torch.inference_mode(enabled)
        _inference.block.__enter__()


def _keras_policy(keras: ModuleType) -> str | None:
    """The public function would fix the policy, which until then follows `floatx`."""
    policy = keras.src.backend.common.global_state.get_global_attribute("dtype_policy")
    return None if policy is None else str(policy.name)


def _set_keras_policy(keras: ModuleType, name: str | None) -> None:
    policy = None if name is None else keras.DTypePolicy(name)
    keras.src.backend.common.global_state.set_global_attribute("dtype_policy", policy)


def _working_folder(_: ModuleType) -> str | None:
    with suppress(FileNotFoundError):  # It has been deleted.
        return os.getcwd()  # noqa: PTH109
    return None


def _set_working_folder(_: ModuleType, folder: str | None) -> None:
    if folder:
        with suppress(FileNotFoundError):
            os.chdir(folder)


def _set_environment(_: ModuleType, variables: dict[str, str]) -> None:
    for name in os.environ.keys() - variables.keys():
        del os.environ[name]
    os.environ.update(variables.items() - os.environ.items())


def _set_warning_filters(warnings: ModuleType, filters: Iterable[object]) -> None:
    warnings.resetwarnings()
    warnings.filters.extend(filters)


def _set_cuda_device(cuda: ModuleType, device: int | None) -> None:
    if device is not None:
        cuda.set_device(device)


def _set_cuda_states(cuda: ModuleType, states: list[object]) -> None:
    """They may come from a machine with more GPUs."""
    if states and cuda.is_available():
        cuda.init()  # Or a seed that waits for this would replace the states.
        cuda.set_rng_state_all(states[: cuda.device_count()])


def _waiting_cuda_seeds(cuda: ModuleType) -> object:
    """Until CUDA starts, PyTorch only notes its seeds. No public function shows them."""
    return None if cuda.is_initialized() else copy.copy(cuda._lazy_seed_tracker)


def _set_waiting_cuda_seeds(cuda: ModuleType, seeds: Any) -> None:
    if seeds is None:
        return
    vars(cuda)["_lazy_seed_tracker"] = copy.copy(seeds)
    if cuda.is_initialized():
        cuda.seed_all()  # There may be none.
        for apply_seed, _ in filter(None, seeds.get_calls()):
            apply_seed()


# Each thread has its own. Inference mode is first, since it changes the grad mode.
_OF_THREAD = {
    "inference mode": Setting(
        "torch", lambda torch: torch.is_inference_mode_enabled(), _set_inference_mode
    ),
    "grad mode": _functions("torch", "is_grad_enabled", "set_grad_enabled"),
    "CPU autocast": _autocast("cpu"),
    "CUDA autocast": _autocast("cuda"),
    "default device": Setting(
        "torch",
        lambda torch: str(torch.get_default_device()),
        lambda torch, device: torch.set_default_device(None if device == "cpu" else device),
    ),
    "CUDA device": Setting(
        "torch.cuda",
        lambda cuda: cuda.current_device() if cuda.is_initialized() else None,
        _set_cuda_device,
    ),
    "NumPy errors": Setting(
        "numpy", lambda numpy: numpy.geterr(), lambda numpy, modes: numpy.seterr(**modes)
    ),
    "scikit-learn": Setting(
        "sklearn",
        lambda sklearn: sklearn.get_config(),
        lambda sklearn, config: sklearn.set_config(**config),
    ),
    "Keras policy": Setting("keras", _keras_policy, _set_keras_policy),
}
_OF_PROCESS = {
    "default dtype": Setting(
        "torch",
        lambda torch: _dtype_name(torch.get_default_dtype()),
        lambda torch, name: torch.set_default_dtype(getattr(torch, name)),
    ),
    "deterministic algorithms": Setting(
        "torch",
        lambda torch: (
            torch.are_deterministic_algorithms_enabled(),
            torch.is_deterministic_algorithms_warn_only_enabled(),
        ),
        lambda torch, flags: torch.use_deterministic_algorithms(flags[0], warn_only=flags[1]),
    ),
    "matmul precision": _functions(
        "torch", "get_float32_matmul_precision", "set_float32_matmul_precision"
    ),
    "cuDNN benchmark": _attribute("torch.backends.cudnn", "benchmark"),
    "cuDNN deterministic": _attribute("torch.backends.cudnn", "deterministic"),
    "PyTorch threads": _functions("torch", "get_num_threads", "set_num_threads"),
    "Keras floatx": Setting(
        "keras",
        lambda keras: keras.config.floatx(),
        lambda keras, name: keras.config.set_floatx(name),
    ),
    "JAX x64": Setting(
        "jax",
        lambda jax: jax.config.jax_enable_x64,
        lambda jax, enabled: jax.config.update("jax_enable_x64", enabled),
    ),
    "working folder": Setting("os", _working_folder, _set_working_folder),
    "environment": Setting("os", lambda _: dict(os.environ), _set_environment),
    "standard output": _attribute("sys", "stdout"),
    "standard error": _attribute("sys", "stderr"),
    "warning filters": Setting(
        "warnings", lambda warnings: dict.fromkeys(warnings.filters), _set_warning_filters
    ),
}
_GENERATORS = {
    "Python generator": _functions("random", "getstate", "setstate"),
    "NumPy generator": Setting(
        "numpy.random",
        lambda random: random.get_state(legacy=False),
        lambda random, state: random.set_state(state),
    ),
    "PyTorch generator": _functions("torch", "get_rng_state", "set_rng_state"),
    "CUDA generators": Setting(
        "torch.cuda",
        lambda cuda: cuda.get_rng_state_all() if cuda.is_initialized() else [],
        _set_cuda_states,
    ),
    "waiting CUDA seeds": Setting("torch.cuda", _waiting_cuda_seeds, _set_waiting_cuda_seeds),
}
_SETTINGS = _OF_THREAD | _OF_PROCESS | _GENERATORS
OF_THREAD = tuple(_OF_THREAD)
OF_PROCESS = tuple(_OF_PROCESS)
GENERATORS = tuple(_GENERATORS)
# A waiting seed cannot be stored, and a trial that is taken up sets it again.
STORED_GENERATORS = tuple(name for name in GENERATORS if name != "waiting CUDA seeds")
# A worker has its own share of the machine, and its own files.
_BEHIND_SCORES = (
    *("default dtype", "CPU autocast", "CUDA autocast", "matmul precision"),
    *("scikit-learn", "Keras floatx", "Keras policy", "JAX x64"),
)
_OF_MACHINE = (
    *("CUDA device", "PyTorch threads", "working folder", "environment"),
    *("standard output", "standard error", "warning filters"),
)


def read(names: Iterable[str] = _SETTINGS) -> Values:
    """Return the values of those settings that the loaded libraries have."""
    values = {}
    for name in names:
        setting = _SETTINGS[name]
        if module := sys.modules.get(setting.module):
            # The library may be half imported, or of a version that has no such setting.
            with suppress(AttributeError, ImportError, TypeError, RuntimeError):
                values[name] = setting.read(module)
    return values


def write(values: Mapping[str, Any], present: Mapping[str, Any]) -> None:
    """Give settings those values. `present` is from `read`, and what it lacks is left out."""
    for name, setting in _SETTINGS.items():
        known = name in values and name in present
        if known and (name in _GENERATORS or values[name] != present[name]):
            setting.write(sys.modules[setting.module], values[name])


def seed_generators(seed: int, names: Collection[str] = GENERATORS) -> None:
    """Seed those of the global generators of Python, NumPy and PyTorch."""
    for name in ("Python generator", "NumPy generator"):
        if name in names and (module := sys.modules.get(_SETTINGS[name].module)):
            module.seed(seed)
    if "PyTorch generator" in names and (torch := sys.modules.get("torch")):
        torch.default_generator.manual_seed(seed)
        if torch.backends.cuda.is_built():
            torch.cuda.manual_seed_all(seed)


@contextmanager
def kept(*names: str) -> Iterator[None]:
    """After the block, those settings are as they were before it."""
    before = read(names)
    try:
        yield
    finally:
        write(before, read(names))


@contextmanager
def torch_seeded(seed: int) -> Iterator[None]:
    """Within the block, PyTorch draws from the seed, on the CPU and on the GPUs that are in use."""
    torch = sys.modules["torch"]
    with kept("PyTorch generator", "CUDA generators"):
        torch.default_generator.manual_seed(seed)
        if torch.cuda.is_initialized():
            torch.cuda.manual_seed_all(seed)
        yield


@contextmanager
def on_cpu() -> Iterator[None]:
    """Within the block, new tensors are on the CPU, whatever the user's default device."""
    torch = sys.modules["torch"]
    if torch.get_default_device().type == "cpu":
        yield  # The block below would slow every operation.
        return
    with torch.device("cpu"):
        yield


def behind_scores() -> Values:
    """Return the settings that change what a trial computes, by the names that a message gives."""
    found = read(_BEHIND_SCORES)
    options = found.pop("scikit-learn", {})
    found |= {f"{name} of scikit-learn": value for name, value in options.items()}
    return {f"the setting {name}": value for name, value in found.items()}


def for_workers() -> Values:
    """Return the settings that a worker takes over from its caller."""
    return read(name for name in (*OF_THREAD, *OF_PROCESS) if name not in _OF_MACHINE)


_awaiting_import: Values = {}


def take_over(values: Values) -> None:
    """In a worker, apply its caller's settings. Those of a library that is not loaded wait."""
    _awaiting_import.update(values)
    apply_awaiting()


def apply_awaiting() -> None:
    """Apply the settings whose library has been loaded since `take_over`."""
    present = read(_awaiting_import)
    write(_awaiting_import, present)
    for name in present:
        del _awaiting_import[name]


def awaits(module: str) -> bool:
    """Say whether `take_over` has settings that wait for this module."""
    return any(_SETTINGS[name].module == module for name in _awaiting_import)
