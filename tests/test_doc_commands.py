"""The commands in the shell blocks of the README and the docs, and the files that pages use."""

import re
import shlex
import shutil
import sys
from collections import defaultdict
from pathlib import Path

import pytest

from conftest import PAGES, ROOT, blocks_of
from nas_benchmarks.cli import cli as commands

OTHER_PROGRAMS = ("python3 -m venv", "pip install", "uv pip", "pytest", "ray start", "zensical")
PLACEHOLDER = re.compile(r"(?<![\w-])[A-Z_]{3,}(?![\w-])|\.\.\.")
OUT = re.compile(r'(?:--out |\bout=")([\w./-]+)')


def lines_of(page):
    """Each command as its words, without comments and redirections."""
    text = "".join(blocks_of(page, "sh")).replace("\\\n", " ").replace(".venv/bin/", "")
    text = text.replace("NAS_GYM_OFFLINE=1 ", "")  # Every test has that.
    lines = (line.partition(" > ")[0].strip() for line in re.split(r"\n| && ", text))
    ours = (line for line in lines if line and not line.startswith(OTHER_PROGRAMS))
    return [shlex.split(line, comments=True) for line in ours]


def modules_of(page):
    """The files that a page has its reader save: the blocks that begin with a file's name."""
    modules = defaultdict(str)
    for block in blocks_of(page, "python"):
        if named := re.match(r"# (\w+)\.py\b", block):
            modules[named[1]] += block
    return modules


def code_of(page):
    return "".join(blocks_of(page, "sh") + blocks_of(page, "python"))


def prose_of(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text("utf-8"))


def smaller(words, arguments):
    """The same command, on small files and with a small budget."""
    command, env = words[1:3]
    most = {"--seeds": 2, "--workers": 0, "--queries": 7}
    for place, flag in enumerate(words):
        if flag in most and command != "resume":
            words[place + 1] = str(min(int(words[place + 1]), most[flag]))
        elif flag == "--minutes" and "--simulate" not in words:
            words[place + 1] = str(float(words[place + 1]) / 200)
    if command in ("compare", "suite"):
        words += ["--seeds=2", "--workers=1", "--queries=7"]
    if command == "train":
        words += ["--steps=0"]
    if env.startswith(("NB101", "TextCls")):
        given = {word.partition("=")[0] for word in words}
        words += [f"--set={k}={v}" for k, v in arguments(env).items() if k not in given]
    return words


@pytest.mark.parametrize("page", list(filter(lines_of, PAGES)), ids=lambda page: page.stem)
@pytest.mark.usefixtures("named_files", "no_report")
def test_the_commands_of_a_page_run(page, cli, arguments, monkeypatch):
    """A command is only parsed if it has a placeholder, or is long and has a test of its own."""
    if "folder `examples`" in prose_of(page):
        monkeypatch.syspath_prepend(ROOT / "examples")
    shutil.copy("reviews.csv", "new.csv")
    for name, code in modules_of(page).items():
        Path(f"{name}.py").write_text(code)
        monkeypatch.delitem(sys.modules, name, raising=False)
    for words in lines_of(page):
        if words[0] == "python":
            source = (ROOT / words[1]).read_text().replace("/--", '", "--')
            assert all(f'"{word}"' in source for word in words if word.startswith("--"))
            continue
        assert words[0] == "nas-gym"
        commands.commands[words[1]].make_context(words[1], words[2:])
        if words[1] not in ("reproduce", "leaderboard") and not PLACEHOLDER.search(" ".join(words)):
            cli(shlex.join(smaller(words, arguments)[1:]))


@pytest.mark.usefixtures("named_files")
def test_a_page_asks_its_reader_for_each_file_that_the_tests_supply():
    supplied = ["new.csv", *(path.name for path in Path().iterdir())]
    used = [(page, name) for page in PAGES for name in supplied if name in code_of(page)]
    assert used
    assert [(page.name, name) for page, name in used if f"`{name}`" not in prose_of(page)] == []


def test_no_two_runs_have_one_folder():
    """The later one would be refused. The examples count too, since the manual includes them."""
    texts = {page: page.read_text("utf-8") for page in [*PAGES, *ROOT.glob("examples/*.py")]}
    users = defaultdict(list)
    for page, text in texts.items():
        for folder in OUT.findall(text):
            if not PLACEHOLDER.fullmatch(folder):
                users[folder].append(page.name)
    assert users["runs/graph"]
    assert {folder: pages for folder, pages in users.items() if len(pages) > 1} == {}
