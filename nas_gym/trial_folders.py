"""The folders in which trials keep their files, and how those travel to and from a cluster."""

import functools
import hashlib
import json
import logging
import re
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from nas_gym.files import new_folder, scratch_in, staged

FOLDER = "trial_folder"  # The key, in a trial's details, of the folder that it has used.
# The files of `trial.epochs` in a trial's folder: after its latest epoch, and after its last.
CHECKPOINTS = ("nas-gym.checkpoint", "nas-gym-last.checkpoint")
Files = dict[str, bytes | None]  # By their paths within a folder. None stands for a deleted one.
_NAME = "[0-9a-f]" * 16  # That of a trial's folder, as a glob.
_log = logging.getLogger(__name__)


class TrialFolders:
    """Each trial's folder is ROOT/trials/AGENT-SEED/ARCHITECTURE.

    With `apart`, for searches that are never resumed, each gets a folder that nothing has used yet.
    """

    def __init__(self, root: Path | None = None, apart: bool = False) -> None:
        self.root = root  # The run folder, if there is one.
        # By the folder that a search would otherwise have had.
        self._apart: dict[Path, Path] | None = {} if apart else None
        self._users: set[Path] = set()  # What was put in trials' folders between two calls.

    def made_root(self) -> Path:
        """Return the root. Without a run folder, it is a temporary one that is never deleted."""
        if self.root is None:
            self.root = Path(tempfile.mkdtemp(prefix="nas-gym-"))
            _log.warning(f"This run has no out folder, so its files go to {self.root}")
        return self.root

    def of_search(self, label: str, seed: int) -> Path:
        name = re.sub(r"[^a-z0-9-]", "_", label.lower())[:40]
        if name != label:  # Two labels must never share a folder.
            name += f"_{zlib.crc32(label.encode(errors='replace')):08x}"
        folder = self.made_root().absolute() / "trials" / f"{name}-{seed}"
        if self._apart is None:
            return folder
        if folder not in self._apart:
            folder.parent.mkdir(exist_ok=True)
            self._apart[folder] = new_folder(folder.parent, folder.name)
        return self._apart[folder]

    def of_trial(self, label: str, seed: int, key: int) -> Path:
        return self.of_search(label, seed) / f"{key:016x}"

    def adopt(self, folder: Path) -> Path:
        """Return this run's copy of a past trial's folder, or the folder itself if that is gone."""
        home = self.made_root().absolute() / "trials" / "past"
        if folder.parent == home or not folder.exists():
            return folder
        copy = home / hashlib.sha256(bytes(folder)).hexdigest()[:16]
        home.mkdir(parents=True, exist_ok=True)
        copy_once(folder, copy)
        return copy

    def existing(self, label: str, seed: int) -> list[Path]:
        """Return the folders of a search's trials, and nothing else that lies beside them."""
        return list(self.of_search(label, seed).glob(_NAME)) if self.root else []

    def leave(self, label: str, seed: int) -> None:
        """List what a search's trials have written, so that `take_up` can tell what is added."""
        folder = self.of_search(label, seed)
        paths = sorted(set(folder.rglob("*")) - self._users)
        if paths:
            with staged(folder.with_suffix(".json")) as scratch:
                names = [path.relative_to(folder).as_posix() for path in paths]
                scratch.write_text(json.dumps(names))

    def take_up(self, label: str, seed: int, has_finished: bool) -> None:
        """Find the user's own files. If a finished search left no list, any may be theirs."""
        folder = self.of_search(label, seed)
        try:
            listed = set(json.loads(folder.with_suffix(".json").read_text()))
        except (FileNotFoundError, ValueError):
            if has_finished:
                self._users.update(folder.rglob("*"))
            return
        for path in folder.rglob("*"):
            name = path.relative_to(folder)
            # A whole folder that is not listed is that of a trial before a kill.
            if name.parts[0] in listed and name.as_posix() not in listed:
                self._users.add(path)

    def remove(self, folder: Path) -> None:
        """Delete a trial's folder, apart from the user's own files in it."""
        if not any(path.is_relative_to(folder) for path in self._users):
            shutil.rmtree(folder, ignore_errors=True)
            return
        for path in set(folder.glob("*")) - self._users:
            if path.is_dir() and not path.is_symlink():
                self.remove(path)
            else:
                path.unlink()


def holds_trials(root: Path) -> bool:
    """Say whether a new run's trials might come upon files that are not theirs."""
    return any(root.glob(f"trials/*/{_NAME}"))


def has_checkpoint(folder: Path) -> bool:
    return any((folder / name).exists() for name in CHECKPOINTS)


def remove_checkpoints(folder: Path) -> None:
    for name in CHECKPOINTS:
        (folder / name).unlink(missing_ok=True)


def copy_once(folder: Path, copy: Path) -> None:
    """Copy a trial's folder, whole or not at all, unless that has been done."""
    if folder.exists() and not copy.exists():
        with scratch_in(copy.parent, copy.name) as scratch:
            shutil.copytree(folder, scratch / copy.name, symlinks=True)
            (scratch / copy.name).rename(copy)


def read_files(folder: Path) -> Files:
    return {name: (folder / name).read_bytes() for name in _stamps(folder)}


def write_files(folder: Path, files: Files) -> None:
    for name, content in files.items():
        path = folder / name
        if content is None:
            path.unlink(missing_ok=True)
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)


def _stamps(folder: Path) -> dict[str, tuple[int, int]]:
    found = ((path, path.stat()) for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): (s.st_mtime_ns, s.st_size) for path, s in found}


@functools.cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="nas-gym-")


@contextmanager
def stand_in(folder: str, files: Files, keep: bool) -> Iterator[tuple[Path, Files]]:
    """On another machine, yield a folder with those files, and what will hold the changes to it."""
    here = Path(_scratch().name, *Path(folder).parts[-2:])
    write_files(here, files)
    before = _stamps(here)
    changes: Files = {}
    yield here, changes
    after = _stamps(here)
    changes |= dict.fromkeys(before.keys() - after.keys())
    changes |= {k: (here / k).read_bytes() for k, stamp in after.items() if before.get(k) != stamp}
    if not keep:
        shutil.rmtree(here, ignore_errors=True)
