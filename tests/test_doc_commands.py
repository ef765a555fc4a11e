"""The commands in the shell blocks of the README and the docs."""

import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from conftest import PAGES, ROOT, blocks_of, python_of_the_docs
from nas_benchmarks.cli import cli as commands

OTHER_PROGRAMS = ("python3 -m venv", "pip install", "pytest", "ray start")
PLACEHOLDER = re.compile(r"(?<![\w-])[A-Z_]{3,}(?![\w-])|\.\.\.")
MY_TASK = 'import nas_gym\nmy_task = nas_gym.Objective({"x": range(9)}, lambda x: x)\n'


def lines_of(page):
    """Each command as its words, without comments and redirections."""
    text = "".join(blocks_of(page, "sh")).replace("\\\n", " ").replace(".venv/bin/", "")
    lines = (line.partition(" > ")[0].strip() for line in re.split(r"\n| && ", text))
    ours = (line for line in lines if line and not line.startswith(OTHER_PROGRAMS))
    return [shlex.split(line, comments=True) for line in ours]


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
    monkeypatch.syspath_prepend(ROOT / "examples")
    shutil.copy("reviews.csv", "new.csv")
    code = python_of_the_docs().get(page, "").partition("from nas_benchmarks")[0]
    Path("my_module.py").write_text(code if page.stem == "own-task" else MY_TASK)
    monkeypatch.delitem(sys.modules, "my_module", raising=False)
    for words in lines_of(page):
        if words[0] == "python":
            source = (ROOT / words[1]).read_text().replace("/--", '", "--')
            assert all(f'"{word}"' in source for word in words if word.startswith("--"))
            continue
        assert words[0] == "nas-gym"
        commands.commands[words[1]].make_context(words[1], words[2:])
        if words[1] not in ("reproduce", "leaderboard") and not PLACEHOLDER.search(" ".join(words)):
            cli(shlex.join(smaller(words, arguments)[1:]))
