"""Where data sets are kept, and how they get there."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from nas_gym.errors import DataError


def home() -> Path:
    """The cache of downloads and converted tables."""
    folder = os.environ.get("NAS_GYM_HOME") or platformdirs.user_cache_dir("nas-gym")
    return Path(folder).expanduser().absolute()


@dataclass(frozen=True)
class Download:
    base_url: str
    name: str
    size: str
    sha256: str

    @property
    def url(self) -> str:
        base = os.environ.get("NAS_GYM_MIRROR") or self.base_url
        return f"{base.rstrip('/')}/{self.name}"

    @property
    def path(self) -> Path:
        return home() / self.name

    def fetch(self) -> Path:
        """The file, downloaded if need be. A download gets its name only once it is checked."""
        if self.path.exists():
            return self.path
        by_hand = f"Download {self.url} ({self.size}) and put it at {self.path}, or pass data=FILE."
        if os.environ.get("NAS_GYM_OFFLINE", "") not in ("", "0"):
            raise DataError(f"{self.name} is not here, and NAS_GYM_OFFLINE is set.\n{by_hand}")

        import pooch
        from filelock import FileLock

        scratch = home() / f"{self.name}.partial"
        try:
            home().mkdir(parents=True, exist_ok=True)
            with FileLock(home() / f"{self.name}.lock"):
                if not self.path.exists():
                    print(f"Downloading {self.url} ({self.size})", file=sys.stderr)
                    try:
                        download = pooch.HTTPDownloader(progressbar=True, chunk_size=2**18)
                        download(self.url, str(scratch), None)
                        if pooch.file_hash(str(scratch)) != self.sha256:
                            raise OSError("what arrived has the wrong checksum")
                        scratch.replace(self.path)
                    finally:
                        scratch.unlink(missing_ok=True)
        except OSError as error:  # Network errors from `requests` are OSErrors too.
            raise DataError(f"could not download {self.name}: {error}\n{by_hand}") from None
        return self.path
