"""Writing files, so that nothing of the user's is lost and a kill leaves no half of a file."""

import contextlib
import hashlib
import itertools
import json
import logging
import os
import shutil
import tempfile
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from nas_gym import checks
from nas_gym.errors import DataError

MANIFEST = ".nas-gym.json"
FORMAT = 1
# For each file, by its path within the folder: the digests that it may have if it is unedited.
_Digests = dict[str, list[str]]
_log = logging.getLogger(__name__)


def file_digest(path: Path) -> str:
    """Return the SHA-256 of a file."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def writable_folder(folder: str | os.PathLike[str]) -> Path:
    """Create the folder and prove that it takes files, before a search spends anything."""
    if not isinstance(folder, str | os.PathLike):
        checks.refuse("out", "the path of a folder", folder)
    path = Path(folder).expanduser().absolute()
    try:
        path.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path).close()
    except OSError as error:
        raise DataError(f"cannot write to the folder {folder}: {error.strerror}") from None
    return path


def new_folder(parent: Path, name: str) -> Path:
    """Make a folder of that name, or if it is taken, of that name and a number."""
    copies = itertools.count(2)
    folder = parent / name
    while True:
        try:
            folder.mkdir()
            return folder
        except FileExistsError:
            folder = parent / f"{name}-{next(copies)}"


@contextlib.contextmanager
def scratch_in(folder: Path, name: str | None = None) -> Iterator[Path]:
    """Yield an empty folder inside `folder`, and delete it afterwards.

    A caller that holds a lock gives a `name`, so that what a kill left is deleted the next time.
    """
    scratch = folder / f".nas-gym-{name or uuid.uuid4().hex}.partial"
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir(parents=True)
    try:
        yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def publish(finished: Path, path: Path) -> None:
    """Rename a finished file or folder to `path`, which the caller knows to be nas-gym's own."""
    for each in _files_in(finished) if finished.is_dir() else [finished]:
        # It must reach the disk before it has its name, or a power cut could leave it hollow.
        with each.open("r+b") as file:
            os.fsync(file.fileno())
    if finished.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    finished.replace(path)


@contextlib.contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Yield where to write a file, and `publish` it as `path` once the block has ended well."""
    with scratch_in(path.parent) as scratch:
        yield scratch / path.name
        publish(scratch / path.name, path)


@dataclass(frozen=True)
class OwnFiles:
    """Files that nas-gym writes together, into a folder where the user may have files too.

    The folder's manifest holds the digest of each file that nas-gym wrote. Only a file that still
    has that digest is ever replaced or deleted.

        with OwnFiles(folder, "report").writing() as scratch:
            (scratch / "report.html").write_text(page)

    Args:
        folder: It is made if need be.
        kind: What the files are together. They take the place of the last files of that kind.
        unlisted: Finds the files that look as if a release without manifests wrote them. Nothing
            tells whether they were edited, so they are moved to a subfolder and kept.
    """

    folder: Path
    kind: str
    unlisted: Callable[[Path], Iterable[Path]] = lambda _: ()

    def check(self, names: Iterable[str] = ()) -> None:
        """Refuse now, if `writing` could be refused later.

        Args:
            names: The paths within the folder that may be written, besides those of last time.
        """
        own = self._manifest().get(self.kind, {})
        self._refuse_others([*names, *own], own, self._earlier(own))

    @contextlib.contextmanager
    def writing(self) -> Iterator[Path]:
        """Yield an empty folder. Its files then move into `folder`: all of them, or else none."""
        try:
            with scratch_in(self.folder) as scratch:
                yield scratch
                self._take_from(scratch)
        except OSError as error:
            raise DataError(f"could not write the {self.kind} in {self.folder}: {error}") from None

    def _take_from(self, scratch: Path) -> None:
        new = {p.relative_to(scratch).as_posix(): [file_digest(p)] for p in _files_in(scratch)}
        manifest = self._manifest()
        own = manifest.get(self.kind, {})
        earlier = self._earlier(own)
        either = {name: own.get(name, []) + new.get(name, []) for name in own | new}
        self._refuse_others(new, either, earlier)
        self._set_aside(earlier)
        # After a kill among the renames, each file is known whether it is the old or the new one.
        self._store(manifest | {self.kind: either})
        for name in own.keys() - new.keys():
            if self._has(name, own[name]):
                (self.folder / name).unlink()
        for name, digests in new.items():
            if not self._has(name, digests):
                (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
                publish(scratch / name, self.folder / name)
        self._store(manifest | {self.kind: new})

    def _has(self, name: str, digests: list[str]) -> bool:
        path = self.folder / name
        return path.is_file() and file_digest(path) in digests

    def _refuse_others(
        self, names: Iterable[str], own: _Digests, earlier: Collection[Path]
    ) -> None:
        in_the_way = set()
        for name in names:
            path = self.folder / name
            if os.path.lexists(path):
                if path not in earlier and not self._has(name, own.get(name, [])):
                    in_the_way.add(name)
                continue
            for parent in Path(name).parents[:-1]:
                if os.path.lexists(self.folder / parent) and not (self.folder / parent).is_dir():
                    in_the_way.add(parent.as_posix())
        if in_the_way:
            listed = ", ".join(sorted(in_the_way)[:10])
            if len(in_the_way) > 10:
                listed += f" and {len(in_the_way) - 10} more"
            raise DataError(
                f"the {self.kind} would replace {listed} in {self.folder}, which nas-gym did not "
                "write, or which changed since.\nMove or rename what is yours, or choose another "
                "folder."
            )

    def _earlier(self, own: _Digests) -> list[Path]:
        return [] if own else list(self.unlisted(self.folder))

    def _set_aside(self, paths: list[Path]) -> None:
        if not paths:
            return
        aside = new_folder(self.folder, f"earlier-{self.kind}")
        for path in paths:
            moved = aside / path.relative_to(self.folder)
            moved.parent.mkdir(parents=True, exist_ok=True)
            path.rename(moved)
        _log.warning(f"The {self.kind} that was in {self.folder} is kept in {aside.name} there.")

    def _manifest(self) -> dict[str, _Digests]:
        path = self.folder / MANIFEST
        if not path.exists():
            return {}
        try:
            stored = json.loads(path.read_bytes())
            if stored["format"] != FORMAT:
                raise ValueError(f"it has format {stored['format']}; this nas-gym reads {FORMAT}")
            return {
                kind: {name: list(digests) for name, digests in own.items() if _is_inside(name)}
                for kind, own in stored["files"].items()
            }
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise DataError(f"cannot read {path} ({error}): move it away") from None

    def _store(self, manifest: dict[str, _Digests]) -> None:
        with staged(self.folder / MANIFEST) as path:
            path.write_text(json.dumps({"format": FORMAT, "files": manifest}, indent=1), "utf-8")


def _files_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file())


def _is_inside(name: str) -> bool:
    """A folder may come from someone else, so its manifest must not reach files outside it."""
    return not Path(name).anchor and ".." not in Path(name).parts
