"""The manual as it is built. One test has it all, so that no second process builds it again."""

import html
import re
import shutil
import subprocess
import sys

from conftest import ROOT
from nas_benchmarks.cli import cli

DOCS = ROOT / "docs"


def build(folder):
    """Return the text of each page, by its source. The builder writes beside its configuration."""
    shutil.copy(ROOT / "mkdocs.yml", folder)
    for name in ("docs", "examples"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("runs"))
    for name in ("nas_gym", "agents", "benchmarks"):
        (folder / name).symlink_to(ROOT / name)
    subprocess.run([sys.executable, "-m", "zensical", "build", "--strict"], cwd=folder, check=True)
    names = (page.relative_to(DOCS).as_posix() for page in DOCS.rglob("*.md"))
    return {name: text_of((folder / "site" / name).with_suffix(".html")) for name in names}


def text_of(page):
    (article,) = re.findall(r"<article.*</article>", page.read_text("utf-8"), re.DOTALL)
    return html.unescape(re.sub(r"<[^>]*>", "", article))


def test_the_built_pages_have_their_content(tmp_path):
    pages = build(tmp_path)

    for name, text in pages.items():
        assert not re.search(r"8 ?<|:::|```|\|-{3}", text), f"{name} shows its markup"
    for example in (ROOT / "examples").glob("*.py"):
        assert example.read_text("utf-8").strip() in pages["reference/examples.md"], example.name
    for command in cli.commands:
        assert f"nas-gym {command} [OPTIONS]" in pages["reference/commands.md"]
    for page in DOCS.glob("reference/python/*.md"):
        for name in re.findall(r"::: (\S+)", page.read_text("utf-8")):
            assert name in pages[f"reference/python/{page.name}"]
    running = pages["reference/python/running.md"]
    assert "Run each agent on each seed under one budget." in running
    assert re.search(r"gpus(: \w+)? ?= ?0", running)  # Only docs/signatures.py shows that.


def test_the_navigation_has_every_page():
    listed = re.findall(r"(\S+\.md)$", (ROOT / "mkdocs.yml").read_text("utf-8"), re.MULTILINE)
    assert sorted(listed) == sorted(p.relative_to(DOCS).as_posix() for p in DOCS.rglob("*.md"))
