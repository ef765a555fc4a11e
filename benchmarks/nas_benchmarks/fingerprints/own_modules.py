"""Which modules are the user's own: those that neither Python nor an installer put there."""

import filecmp
import functools
import importlib.metadata
import site
import sys
import sysconfig
from pathlib import Path
from types import ModuleType

OURS = ("nas_gym", "nas_agents", "nas_benchmarks")


def own_modules() -> list[ModuleType]:
    """Return those that have been imported, apart from the script."""
    return [
        module
        for name, module in list(sys.modules.items())
        if type(module) is ModuleType and name == module.__name__
        if name.split(".")[0] not in (*OURS, "__main__")
        if (file := vars(module).get("__file__") or "").endswith(".py")
        if not _is_installed(name, file)
    ]


def is_own(name: str, file: str) -> bool:
    """Say whether a module is the user's, even one that they have installed from its folder."""
    package = name.partition(".")[0]
    if package in OURS:
        return False
    return not _is_installed(name, file) or _installed_from_a_folder(package, file)


@functools.cache
def _installed_from_a_folder(package: str, file: str) -> bool:
    site_folder = next(filter(Path(file).is_relative_to, _pythons_folders()[1:]), None)
    return site_folder is not None and package in _packages_from_folders(site_folder)


@functools.cache
def _packages_from_folders(site_folder: str) -> set[str]:
    """An installer notes such an origin as "dir_info", by PEP 610."""
    found = set()
    for origin in Path(site_folder).glob("*.dist-info/direct_url.json"):
        if "dir_info" in origin.read_text("utf-8"):
            files = importlib.metadata.PathDistribution(origin.parent).files or ()
            found |= {file.parts[0].removesuffix(".py") for file in files}
    return found


@functools.cache
def _is_installed(name: str, file: str) -> bool:
    """It is in one of Python's own folders, or it equals the file that an installer lists."""
    path = Path(file)
    if any(map(path.is_relative_to, _pythons_folders())):
        return True
    depth = name.count(".") + 1 + (path.name == "__init__.py")
    listed = "/".join(path.parts[-depth:])
    records = _records_with(path.parts[-depth])
    copies = (folder / listed for folder, record in records if f"\n{listed}," in record)
    return any(copy.is_file() and filecmp.cmp(copy, path) for copy in copies)


@functools.cache
def _pythons_folders() -> list[str]:
    return [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]


@functools.cache
def _records() -> list[tuple[Path, str]]:
    """Return each distribution's folder, and the installer's record of the files there."""
    return [
        (Path(str(distribution.locate_file(""))), f"\n{distribution.read_text('RECORD') or ''}")
        for distribution in importlib.metadata.distributions()
    ]


@functools.cache
def _records_with(top_level: str) -> list[tuple[Path, str]]:
    return [(folder, record) for folder, record in _records() if f"\n{top_level}" in record]
