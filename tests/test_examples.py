"""The examples, and the Python in the README and the docs."""

import re
import runpy
import sys

import pytest

from conftest import PAGES, ROOT, python_of_the_docs

PYTHON = python_of_the_docs()
PRINTS = {
    "bare_loop": r"validation 0\.8\d+, test 0\.\d+, after 100 queries",
    "box_sac": r"first 100 trials \d.*last 100 trials \d",
    "own_proxy": r"<Record of bayes.*\n\|\w+~0\|",
    "greedy_rule": r"greedy +0\.\d+\nmeta-rl +0\.\d+",
    "search_policy_sb3": r"evolution +0\..*\nmine +0\..*\nrandom +0\.",
    "search_policy_torch": r"evolution +0\..*\nmine +0\..*\nrandom +0\.",
    "stopping_policy": r"best-three +0\..*\nmine +0\.",
    "maskable_ppo": r"budget: validation 0\.\d+",
    "own_agent": r"HillClimber +0\.\d+\nrandom +0\.\d+\nevolution +0\.\d+",
    "tune_cnn": r"'momentum': .*\ntest accuracy 0\.[89]",
}


def run_example(path, data, monkeypatch):
    small = {
        "box_sac": "110",
        "own_proxy": "3",
        "stopping_policy": "0",
        "search_policy_sb3": "1",
        "search_policy_torch": "1",
    }
    monkeypatch.setattr(sys, "argv", [str(path), small.get(path.stem, data)])
    runpy.run_path(str(path), run_name="__main__")


@pytest.mark.parametrize(
    "path",
    [p for p in sorted((ROOT / "examples").glob("*.py")) if p.stem in PRINTS],
    ids=lambda p: p.stem,
)
@pytest.mark.usefixtures("named_files")
def test_an_example_runs(path, data, monkeypatch, capsys):
    run_example(path, data, monkeypatch)
    assert re.search(PRINTS[path.stem], capsys.readouterr().out)


@pytest.mark.parametrize("page", PYTHON, ids=lambda p: p.stem)
@pytest.mark.usefixtures("named_files")
def test_the_code_of_a_page_runs(page):
    exec(compile(PYTHON[page], str(page), "exec"), {"__name__": "__main__"})


def test_the_manual_includes_every_example():
    """A formatter would read the inclusions as Python, and break them with spaces."""
    page = (ROOT / "docs/reference/examples.md").read_text("utf-8")
    included = re.findall(r'^--8<-- "examples/(.*)"$', page, re.MULTILINE)
    assert included == sorted(path.name for path in (ROOT / "examples").glob("*.py"))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.stem)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"
