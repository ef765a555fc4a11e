"""The reference lists every public name, and each docstring is whole."""

import inspect
import pkgutil
import re

import pytest

from conftest import ROOT
from nas_agents.proposing import Searcher
from nas_benchmarks import compare, cross_validate, reproduce, search, suite
from nas_gym import RunningTrial
from nas_gym.nn import Supernet

PUBLIC = (
    *("nas_gym", "nas_gym.wrappers", "nas_gym.sb3", "nas_gym.kernels", "nas_gym.nb101"),
    *("nas_gym.text", "nas_gym.nn", "nas_agents", "nas_agents.proposing"),
    *("nas_benchmarks", "nas_benchmarks.testing"),
)
MADE_FOR_YOU = (RunningTrial, Searcher, Supernet)
TEXT = "".join(page.read_text() for page in sorted((ROOT / "docs/reference/python").glob("*.md")))


def listed():
    for name, members in re.findall(r"::: (\S+)(?:\s+options:\s+members: \[(.*)\])?", TEXT):
        yield name
        yield from (f"{name}.{member}" for member in re.findall(r"\w+", members))


def parameters(item):
    if isinstance(item, type):
        ours = ("__init__" in vars(item) or hasattr(item, "_fields")) and item not in MADE_FOR_YOU
    else:
        ours = inspect.isroutine(item)
    names = inspect.signature(item).parameters if ours else []
    return {name for name in names if name != "self" and not name.startswith("_")}


@pytest.mark.parametrize("module", PUBLIC)
def test_every_public_name_is_listed(module):
    names = set(pkgutil.resolve_name(module).__all__) - {"__version__"}
    assert [name for name in names if f"{module}.{name}" not in TEXT] == []


@pytest.mark.parametrize("name", list(listed()))
def test_a_docstring_is_whole_and_has_every_argument(name):
    item = pkgutil.resolve_name(name)
    text = inspect.cleandoc(item.__doc__ or "")
    assert re.match(r"[A-Z`].*\.$", text.partition("\n\n")[0], re.DOTALL)
    shared = parameters(compare) if "arguments are those of `compare`" in text else set()
    assert (
        parameters(item) - shared - set(re.findall(r"^    \**(\w+):", text, re.MULTILINE)) == set()
    )


@pytest.mark.parametrize("call", [compare, search, suite, cross_validate, reproduce])
def test_a_call_shows_its_options_with_their_defaults_and_takes_no_others(call):
    shown = inspect.signature(call).parameters
    assert (shown["gpus"].default, shown["parallel"].default) == (0, None if call is search else 1)
    wrong = {search: "seeds", reproduce: "patience"}.get(call, "seed")
    with pytest.raises(TypeError, match=rf"^{call.__name__}\(\) got an unexpected .* '{wrong}'$"):
        call("CountSeq-v0", **{wrong: 3})
