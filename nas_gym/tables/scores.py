"""Which way a table's score is better, and what its test scores may be used for."""

from nas_gym.tables import exports, headers
from nas_gym.tables.grid import clear_correlation
from nas_gym.tables.roles import Roles


def direction(roles: Roles) -> bool:
    """Return False if higher scores are known to be better. Anything else the user must say."""
    score = roles.named["score"]
    if roles.tool is exports.SCIKIT_LEARN and exports.spelt(score).startswith("mean_test_"):
        return False  # Its scorers negate losses.
    name = roles.score_name()
    lower = headers.lower_is_better(name)
    if lower is False:
        return False
    if lower and (roles.cells.numbers(score, roles.rows) > 0).any():  # Else it may be negated.
        raise roles.error(f"{name!r} is named like a loss: set minimise=True")
    raise roles.error(
        f"nothing says which way {name!r} is better: set minimise=True if it is lower, or "
        "minimise=False if it is higher"
    )


def _runs_like_score(roles: Roles, test: str, minimise: bool) -> bool:
    """Say whether a column is better where the score is, as far as names and rows show."""
    named = headers.leans_lower(test)
    like_score = headers.leans_lower(roles.score_name())
    if named == like_score == headers.lower_is_better(test) == minimise:
        return True  # If the rows disagree, that is a finding about the benchmark.
    columns = (roles.cells.numbers(name, roles.rows) for name in (roles.named["score"], test))
    if sign := clear_correlation(*columns):
        return sign > 0
    return named in (None, minimise, like_score)


def refuse_opposite_test(roles: Roles, minimise: bool) -> None:
    test = roles.named.get("test")
    if test is not None and not _runs_like_score(roles, test, minimise):
        raise roles.error(
            f"the test column {test!r} runs the other way from {roles.named['score']!r}, so "
            "reports would rank agents backwards.\nSet test to the same metric as score, or "
            "leave test out"
        )


def refuse_test_metrics(roles: Roles) -> None:
    """Metrics guide a search, so a test score among them would leak into its result."""
    if headers.split_named_in(roles.named["score"]) == "test":
        return  # Reports then say that the search is on test scores.
    for name in filter(headers.names_a_score, roles.metrics):
        if headers.split_named_in(name) == "test":
            raise roles.error(
                f"{name!r} is named like a test score, which must not guide a search: take it "
                "out of metrics, limit, objectives and known"
            )
