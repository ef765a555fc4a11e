"""Which of a folder's files are a report's, so that no other is replaced."""

import re
from pathlib import Path

from nas_benchmarks.runs.store import NAME
from nas_gym.files import OwnFiles

_FIGURES = (
    "choices|curves|curves-cost|curves-queries|figure|final|front|gap|hypervolume|ranks|regret|"
    "learning|limit|test|trials|values"
)
_TABLES = (
    "beats|benchmarks|by-benchmark|by-class|claims|confusion-matrix|families|leaderboard|overview|"
    "pairs|paper|scales|summary|table|the-best-model-beside-tf-idf|the-best-ten|the-front"
)
# Every name that a report may write. A search must know them before it has results.
NAMES = re.compile(
    rf"report\.html|(claims|curves|seeds|summary|table-\d+)\.csv|"
    rf"({_FIGURES})(-\d+)*\.(pdf|png|svg)|({_TABLES})(-\d+)*\.tex",
    re.IGNORECASE,
)
# How the releases without manifests wrote each type of file.
_EARLIER = {
    ".html": rb'<!doctype html>.*<link rel="icon" href="data:,">.*font: 15px/1.5 .*</html>',
    ".tex": rb"(% [^\n]*\n)+\\begin\{tabular\}.*\\bottomrule\s+\\end\{tabular\}\s+",
    ".csv": rb"(agent,(seeds,score|seed,score|of,axis)|claim,measure),.*",
    ".pdf": rb"%PDF.*Matplotlib.*",
    ".png": rb"\x89PNG.*Matplotlib.*",
    ".svg": rb"<\?xml.*Matplotlib.*",
}


def report_files(folder: Path) -> OwnFiles:
    """Return the files of report.html."""
    return OwnFiles(folder, "report", _earlier_report)


def has_figures_for_print(folder: Path) -> bool:
    """Say whether the report there has PDF files, which a paper may be including."""
    return any(path.suffix == ".pdf" for path in _named_in_report(folder))


def summary_files(page: Path) -> OwnFiles:
    """Return the files of a page whose tables and figures are in a folder of its name."""

    def earlier(_: Path) -> list[Path]:
        if not _looks_earlier(page):
            return []
        return [*filter(_looks_earlier, _named_in(page.with_suffix(""))), page]

    return OwnFiles(page.parent, page.stem, earlier)


def check_run_folder(folder: Path) -> None:
    """Refuse a run at its start, if its report or model would replace a file of the user's."""
    names = [path.relative_to(folder).as_posix() for path in _named_in_report(folder)]
    report_files(folder).check(names)
    for model in (folder / "model", *folder.glob("models/*")):
        OwnFiles(model, "model").check()


def check_summary(page: Path) -> None:
    """Refuse a run at its start, if the page that sums it up would replace a file of the user's."""
    paths = [page, *_named_in(page.with_suffix(""))]
    summary_files(page).check(path.relative_to(page.parent).as_posix() for path in paths)


def _named_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*") if NAMES.fullmatch(path.name))


def _named_in_report(folder: Path) -> list[Path]:
    folders = [*folder.glob("benchmarks/*"), folder]
    return [path for each in folders for path in _named_in(each)]


def _earlier_report(folder: Path) -> list[Path]:
    # A run that was killed while it wrote its report has the first file, but no page.
    begun = (folder / NAME).exists() and _looks_earlier(folder / "summary.csv")
    if not (begun or _looks_earlier(folder / "report.html")):
        return []
    return list(filter(_looks_earlier, _named_in_report(folder)))


def _looks_earlier(path: Path) -> bool:
    if not path.is_file():
        return False
    if path.match("table-*.csv"):  # Each experiment has its own columns.
        return True
    return bool(re.fullmatch(_EARLIER[path.suffix.lower()], path.read_bytes(), re.DOTALL))
