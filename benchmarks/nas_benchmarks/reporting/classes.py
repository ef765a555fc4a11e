"""A text search's winner on the test rows, as tables: beside TF-IDF, by class, and confusions."""

from typing import Any

from nas_benchmarks.reporting.tables import Table
from nas_gym.outcome import TEST_REPORT
from nas_gym.search.record import Record

_WIDEST = 25  # With more classes than this, the commonest confusions stand in for the matrix.


def headline(record: Record) -> str:
    """Return the lines for a terminal, if the record has a test report."""
    if not (report := record.note_of_winner(TEST_REPORT)):
        return ""
    return (
        f"Test ROC-AUC {_score(report)}; TF-IDF with logistic regression has "
        f"{_score(report['tf_idf'])}.\n{_verdict(report)} {_left_out(report)}"
    ).strip()


def sections(record: Record) -> list[Table]:
    """Return the tables for the page, if the record has a test report."""
    if not (report := record.note_of_winner(TEST_REPORT)):
        return []
    baseline = report["tf_idf"]
    models = (
        (f"{record.agent}, seed {record.seed}", record.score, report),
        ("TF-IDF with logistic regression", baseline["validation"], baseline),
    )
    scores = [
        {
            "Model": name,
            "Validation ROC-AUC": f"{validation:.4f}",
            "Test ROC-AUC [95% interval]": _score(found),
            "Test accuracy": _share(found["accuracy"]),
        }
        for name, validation, found in models
    ]
    by_class = [
        {
            "Class": name,
            "Test rows": f"{report['count'][k]:,}",
            "Precision": _share(report["precision"][k]),
            "Recall": _share(report["recall"][k]),
            "TF-IDF's precision": _share(baseline["precision"][k]),
            "TF-IDF's recall": _share(baseline["recall"][k]),
        }
        for k, name in enumerate(report["classes"])
    ]
    return [
        _table(
            "The best model beside TF-IDF",
            scores,
            f"{_verdict(report)} Both have the same split. The intervals show how far a score "
            f"could move with {report['rows']:,} other test rows. Trust the test score: the "
            "validation score picked the model, so it is too high.",
        ),
        _table(
            "By class",
            by_class,
            "Precision is the share of the rows given a class that truly have it. Recall is the "
            f"share of a class's rows that were given it. {_left_out(report)}".strip(),
        ),
        _confusions(report),
    ]


def _table(title: str, rows: list[dict[str, str]], note: str) -> Table:
    """Unlike `Table.of`, this keeps a column that has no value."""
    header = list(rows[0]) if rows else []
    return Table(title, header, [list(row.values()) for row in rows], note)


def _confusions(report: dict[str, Any]) -> Table:
    pairs = list(zip(report["classes"], report["confusion"], strict=True))
    if report["multi_label"]:
        names = ("Rightly not given", "Wrongly given", "Missed", "Rightly given")
        rows = [
            {"Class": name} | {k: f"{n:,}" for k, n in zip(names, no + yes, strict=True)}
            for name, (no, yes) in pairs
        ]
        return _table("Confusion matrix", rows, "Test rows. Each class is judged by itself.")
    if len(pairs) <= _WIDEST:
        rows = [
            {"True class": name}
            | {f"as {given}": f"{n:,}" for given, n in zip(report["classes"], counts, strict=True)}
            for name, counts in pairs
        ]
        return _table("Confusion matrix", rows, "Test rows, by true class and the class given.")
    mistakes = sorted(
        (-count, name, given)
        for name, counts in pairs
        for given, count in zip(report["classes"], counts, strict=True)
        if count and given != name
    )
    rows = [{"True class": a, "Given": b, "Test rows": f"{-n:,}"} for n, a, b in mistakes[:_WIDEST]]
    note = f"The commonest {len(rows)} of {len(mistakes)} mistakes. --json has the whole matrix."
    return _table("Confusion matrix", rows, note)


def _score(found: dict[str, Any]) -> str:
    return "{:.4f} [{:.4f}, {:.4f}]".format(found["roc_auc"], *found["interval"])


def _share(value: float | None) -> str:
    return "-" if value is None else f"{value:.1%}"


def _verdict(report: dict[str, Any]) -> str:
    low, high = report["difference_interval"]
    side = "not clearly apart from"
    if low > 0 or high < 0:
        side = "ahead of" if low > 0 else "behind"
    gap = f"{report['difference']:+.4f} [{low:+.4f}, {high:+.4f}]"
    return f"The model is {side} TF-IDF: the difference is {gap}."


def _left_out(report: dict[str, Any]) -> str:
    rare = ", ".join(report["too_rare"])
    return f"Too rare to score, and left out of the test ROC-AUC: {rare}." if rare else ""
