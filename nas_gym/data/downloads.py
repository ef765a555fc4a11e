"""Where data sets are kept, and how they get there."""

import hashlib
import logging
import math
import os
import time
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import platformdirs

from nas_gym.errors import DataError
from nas_gym.files import publish

ATTEMPTS = 5
LONGEST_WAIT = 600  # In seconds. A server that asks for more is not waited for.
_log = logging.getLogger(__name__)


def home() -> Path:
    """Return the cache of downloads and converted tables."""
    folder = os.environ.get("NAS_GYM_HOME") or platformdirs.user_cache_dir("nas-gym")
    return Path(folder).expanduser().absolute()


@dataclass(frozen=True)
class Download:
    address: str | None  # None if the publisher has no direct one.
    name: str
    size: str
    checksum: str | None  # SHA-256, "md5:" and an MD5, or "git:" and a blob's id. None if unknown.
    member: str = ""  # The file inside the zip archive that the checksum is of, if not all of it.

    @property
    def url(self) -> str | None:
        mirror = os.environ.get("NAS_GYM_MIRROR")
        return f"{mirror.rstrip('/')}/{self.name}" if mirror else self.address

    @property
    def path(self) -> Path:
        return home() / self.name

    def fetch(self) -> Path:
        """The file, downloaded if need be. A download gets its name only once it is checked."""
        if self.path.exists():
            return self.path
        by_hand = (
            f"Download {self.url or self.name} ({self.size}) and put it at {self.path}, "
            "or name your copy with data= (on the leaderboard, its folder with downloads=)."
        )
        if self.url is None:
            raise DataError(f"{self.name} has no direct address.\n{by_hand}")
        if os.environ.get("NAS_GYM_OFFLINE", "") not in ("", "0"):
            raise DataError(f"{self.name} is not here, and NAS_GYM_OFFLINE is set.\n{by_hand}")

        from http.client import HTTPException

        from filelock import FileLock

        scratch = home() / f"{self.name}.partial"
        try:
            home().mkdir(parents=True, exist_ok=True)
            with FileLock(home() / f"{self.name}.lock"):
                if not self.path.exists():
                    _log.info(f"Downloading {self.url} ({self.size})")
                    _copy(self.url, scratch)  # If this fails, the next try carries on from there.
                    try:
                        self._check(scratch)
                        publish(scratch, self.path)
                    finally:
                        scratch.unlink(missing_ok=True)
        except (OSError, ValueError, HTTPException, zipfile.BadZipFile) as error:
            raise DataError(f"could not download {self.name}: {error}\n{by_hand}") from None
        return self.path

    def _check(self, path: Path) -> None:
        if self.checksum is None:
            if self.name.endswith(".zip") and not zipfile.is_zipfile(path):
                raise OSError("what arrived is not a whole zip archive")
            return
        algorithm, _, expected = self.checksum.rpartition(":")
        source: Any = zipfile.Path(path, self.member) if self.member else path
        start = b"blob %d\0" % path.stat().st_size if algorithm == "git" else b""
        digest = hashlib.new(algorithm.replace("git", "sha1") or "sha256", start)
        with source.open("rb") as file:
            if hashlib.file_digest(file, lambda: digest).hexdigest() != expected:
                raise OSError("what arrived has the wrong checksum")


def _copy(url: str, path: Path) -> None:
    """Download what the file lacks. A broken connection, or a server's error, is tried again.

    It gives up after ATTEMPTS tries in a row that got no further than an earlier one.
    """
    from http.client import HTTPException

    furthest = _size(path)
    failures = 0
    while True:
        try:
            return _copy_the_rest(url, path)
        except (OSError, HTTPException) as error:
            failures = 0 if _size(path) > furthest else failures + 1
            furthest = max(furthest, _size(path))
            if failures == ATTEMPTS or not _may_pass(error):
                raise
            asked = _retry_after(error)
        if asked > LONGEST_WAIT:
            raise OSError(f"the server is busy: try again in {asked:,.0f} seconds")
        if asked:
            _log.warning(f"The server is busy, so the download waits {asked:,.0f} s.")
        time.sleep(max(asked, 0.1 * 2**failures))


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _may_pass(error: Exception) -> bool:
    from urllib.error import HTTPError

    return not isinstance(error, HTTPError) or error.code >= 500 or error.code in (408, 416, 429)


def _retry_after(error: Exception) -> float:
    """Return the seconds that the server asked us to wait, or 0. It may give them as a date."""
    from email.utils import mktime_tz, parsedate_tz
    from urllib.error import HTTPError

    if not isinstance(error, HTTPError):
        return 0
    value = error.headers.get("Retry-After", "").strip()
    if value.isdecimal():
        return float(value)
    if (then := parsedate_tz(value)) is None:
        return 0
    # The server's own date makes this right even if the two clocks differ.
    now = parsedate_tz(error.headers.get("Date", ""))
    return max(0, mktime_tz(then) - (mktime_tz(now) if now else math.floor(time.time())))


def _copy_the_rest(url: str, path: Path) -> None:
    from urllib.error import HTTPError
    from urllib.request import Request, urlopen

    from nas_gym.data.progress import progress_bar

    start = _size(path)
    headers = {"User-Agent": "nas-gym"} | ({"Range": f"bytes={start}-"} if start else {})
    try:
        source = urlopen(Request(url, headers=headers), timeout=30)
    except HTTPError as error:
        error.close()  # It holds the connection.
        if error.code == 416:  # The partial file is too long to be part of this one.
            path.unlink(missing_ok=True)
        raise
    with source, path.open("ab" if source.status == 206 else "wb") as file:
        size = file.tell() + int(source.headers.get("Content-Length", 0))
        with progress_bar("", size, initial=file.tell(), unit="B", unit_scale=True) as bar:
            while block := source.read1(2**18):  # Unlike `read`, it loses nothing to an error.
                bar.update(file.write(block))
        if file.tell() < size:
            raise OSError(f"the connection ended after {file.tell():,} of {size:,} bytes")
