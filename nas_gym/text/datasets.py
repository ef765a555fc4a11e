"""The seven data sets of the Evo-NAS paper (Table 6). Archives are read in place."""

import io
import os
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from nas_gym import checks
from nas_gym.data.downloads import Download
from nas_gym.data.tabular import delimited
from nas_gym.errors import DataError

Rows = Iterator[tuple[str, list[str]]]  # A text and its labels.
_NLTK = "https://raw.githubusercontent.com/nltk/nltk_data/gh-pages/packages/corpora"
_UCI = "https://archive.ics.uci.edu/static/public"
_COMPLAINTS = "CCDB_Export_1_December_2011_through_April_2018.zip"


def _newsgroups(path: Path) -> Rows:
    with tarfile.open(path, "r|*") as archive:
        posts = {
            member.name: file.read().decode("latin-1")
            for member in archive
            if member.isfile() and (file := archive.extractfile(member))
        }
    for name in sorted(posts):
        *_, group, number = name.split("/")
        if number.isdigit():
            yield posts[name], [group]


def _member(archive: zipfile.ZipFile, ending: str) -> str:
    for name in archive.namelist():
        if name.endswith(ending) and "__MACOSX" not in name:
            return name
    raise ValueError(f"it holds no {ending} file")


def _nltk_corpus(path: Path) -> Rows:
    with zipfile.ZipFile(path) as archive:
        index = _member(archive, "cats.txt")
        for line in filter(str.strip, archive.read(index).decode("latin-1").splitlines()):
            name, *labels = line.split()
            yield archive.read(index.removesuffix("cats.txt") + name).decode("latin-1"), labels


def _tab_separated(member: str, text: int, label: int) -> Callable[[Path], Rows]:
    def read(path: Path) -> Rows:
        with zipfile.ZipFile(path) as archive, archive.open(_member(archive, member)) as file:
            for line in io.TextIOWrapper(file, "utf-8", newline="\n"):
                if fields := line.strip() and line.rstrip("\r\n").split("\t"):
                    yield fields[text], [fields[label]]

    return read


def _columns(content: str, text: str, label: str) -> Rows:
    table = delimited("it", content, [text, label])
    if not {text, label} <= table.columns.keys():
        raise ValueError(f"it lacks the column {text!r} or {label!r}")
    for body, labels in zip(table.columns[text], table.columns[label], strict=True):
        yield body, labels.splitlines()


def _mcdonalds(path: Path) -> Rows:
    return _columns(path.read_bytes().decode("cp1252", "replace"), "review", "policies_violated")


def _complaints(path: Path) -> Rows:
    with zipfile.ZipFile(path) as archive:
        content = archive.read(_member(archive, ".csv")).decode("utf-8-sig")
    return (row for row in _columns(content, "Consumer complaint narrative", "Issue") if row[0])


@dataclass(frozen=True)
class Dataset:
    download: Download
    read: Callable[[Path], Rows]
    shape: tuple[int, int]  # Rows and classes, as in Table 6.
    pattern: str = ""  # Other names that its file may have.

    def file(self, data: str | os.PathLike[str] | None) -> Path:
        """Return the archive in the folder `data`, or `data` itself, or else the download."""
        if data is None:
            return self.download.fetch()
        if not isinstance(data, str | os.PathLike):
            checks.refuse("data", "the path of a folder of archives", data)
        given = Path(data).expanduser()
        name = self.download.name
        for path in (given, given / name, *sorted(given.glob(self.pattern or name))):
            if path.is_file():
                return path
        raise DataError(f"{given} {f'holds no {name}' if given.exists() else 'does not exist'}")

    def rows(self, path: Path) -> list[tuple[str, list[str]]]:
        damage = (OSError, EOFError, ValueError, LookupError, zlib.error, DataError)
        try:
            return list(self.read(path))
        except (*damage, tarfile.TarError, zipfile.BadZipFile) as error:
            raise DataError(f"{path} is not a whole {self.download.name}: {error}") from None


DATASETS = {
    "20newsgroups": Dataset(
        Download(
            "https://ndownloader.figshare.com/files/5975967",
            "20news-bydate.tar.gz",
            "14 MB",
            "8f1b2514ca22a5ade8fbb9cfa5727df95fa587f4c87b786e15c759fa66d95610",
        ),
        _newsgroups,
        (18_846, 20),
    ),
    "brown": Dataset(
        Download(f"{_NLTK}/brown.zip", "brown.zip", "3 MB", "md5:a0a8630959d3d937873b1265b0a05497"),
        _nltk_corpus,
        (500, 15),
    ),
    "complaints": Dataset(
        Download(
            f"https://files.consumerfinance.gov/f/documents/{_COMPLAINTS}",
            _COMPLAINTS,
            "size unknown",
            None,
        ),
        _complaints,
        (183_334, 157),
        "complaints*.zip",
    ),
    "mcdonalds": Dataset(
        Download(None, "McDonalds-Yelp-Sentiment-DFE.csv", "1 MB, CrowdFlower on data.world", None),
        _mcdonalds,
        (1_471, 9),
    ),
    "news_aggregator": Dataset(
        Download(
            f"{_UCI}/359/news+aggregator.zip",
            "news+aggregator.zip",
            "102 MB unpacked",
            "d343d484bb7e97534acf25898b688547b8140a0cea64590456ba368983f28452",
            member="newsCorpora.csv",
        ),
        _tab_separated("newsCorpora.csv", text=1, label=4),
        (422_937, 4),
    ),
    "reuters": Dataset(
        Download(
            f"{_NLTK}/reuters.zip", "reuters.zip", "6 MB", "md5:c2acb24d5cccf8035e0fe8d29f440a68"
        ),
        _nltk_corpus,
        (10_788, 90),
    ),
    "sms_spam": Dataset(
        Download(
            f"{_UCI}/228/sms+spam+collection.zip",
            "sms+spam+collection.zip",
            "0.2 MB",
            "1587ea43e58e82b14ff1f5425c88e17f8496bfcdb67a583dbff9eefaf9963ce3",
        ),
        _tab_separated("SMSSpamCollection", text=1, label=0),
        (5_574, 2),
    ),
}
