"""A fingerprint changes with every edit that can change a score, and with nothing else."""

import json
import os
import subprocess
import sys
import textwrap
import types

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nas_benchmarks.fingerprints.fingerprint import differences, fingerprint_of, noting_side_effects

HELPERS = """
SCALE = 2
UNUSED = 0
def scaled(x):
    return SCALE * x
def other(x):
    return x + 1
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a script afresh, beside its modules, and returns its variables."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["script.py"])

    def run_script(script, helpers=HELPERS):
        sys.modules.pop("own_helpers", None)
        (tmp_path / "own_helpers.py").write_text(helpers)
        path = tmp_path / "script.py"
        path.write_text(textwrap.dedent(script))
        os.utime(path, (0, path.stat().st_mtime + next(ticks)))
        module = types.ModuleType("own_script")
        module.__file__ = str(path)
        monkeypatch.setitem(sys.modules, "own_script", module)
        exec(compile(path.read_text(), path, "exec"), vars(module))
        return module

    ticks = iter(range(1, 100))
    yield run_script
    sys.modules.pop("own_helpers", None)


def taken(module):
    return fingerprint_of({"the objective": module.train})


EDITS = [
    ("def train(x): return x + 1", "+ 1", "+ 2", "the objective train"),
    ("A = 1\ndef train(x): return x + A", "A = 1", "A = 2", "A"),
    ("def f(x): return x + 1\ndef train(x): return [f(k) for k in x]", "+ 1", "- 1", "f"),
    ("def train(x, a=1): return x + a", "a=1", "a=2", "the objective's a"),
    ("def make(a): return lambda x: x + a\ntrain = make(1)", "(1)", "(2)", "the objective's a"),
    (
        "from functools import partial\ntrain = partial(lambda x, a: x + a, a=1)",
        *("a=1", "a=2", "the objective's a"),
    ),
    (
        "from functools import partial\ntrain = partial(lambda x, **k: x + k['a'], a=1)",
        *("a=1", "a=2", "the objective's k['a']"),
    ),
    ("from functools import partial\ntrain = partial(pow, 1)", "1)", "2)", "the objective"),
    ("C = {'a': [1]}\ndef train(x): return f(**C)", "[1]", "[2]", "C['a']"),
    ("C = {'a': 1}\ndef train(x): return C.get('b')", "'a': 1", "'a': 1, 'b': 1", "C"),
    ("C = {'a': 1}\ndef train(x):\n C['x'] = x\n return f(C)", "1}", "2}", "C['a']"),
    ("C = {}\ndef train(x):\n C['x'] = x\n return f(C)", "{}", "{'a': 1}", "C"),
    ("R = 1\ndef train(x):\n global R\n R *= x", "R = 1", "R = 2", "R"),
    ("R = 0\ndef train(x):\n global R\n R += x", "R = 0", "R = 2", "R"),
    (
        "import io\nX = io.StringIO('1').read()\ndef train(x):\n global X\n X = X.strip()",
        "'1'",
        "'2'",
        "X",
    ),
    ("C = dict([('a', 1)])\ndef train(x):\n C['a'] = float(C['a'])", "1)", "2)", "C['a']"),
    (
        "import numpy\nimport io\nnumpy.savez(b := io.BytesIO(), a=1)\nb.seek(0)\n"
        "D = numpy.load(b)\ndef train(x): D[x]",
        "1",
        "2",
        "D['a']",
    ),
    (
        "import pathlib\npathlib.Path('d').write_text('1')\nF = open('d')\nF.close()\n"
        "def train(x): F.read()",
        "'1'",
        "'2'",
        "F",
    ),
    (
        "import functools\nf = functools.singledispatch(abs)\nf.register(int, lambda x: 1)\n"
        "def train(x): return f(x)",
        *(": 1", ": 2", "f"),
    ),
    (
        "import sys\nsys.argv[1:] = ['-a1']\ndef train(x): return P.parse_args().a",
        *("a1", "a2", "the command line"),
    ),
    ("import numpy\nX = numpy.ones(9999)\ndef train(x): return X.sum()", "ones", "zeros", "X"),
    (
        "import pandas\nD = pandas.DataFrame({'a': ['u']})\ndef train(x): D['b'] = x; f(D)",
        *("'u'", "'v'", "D['a']"),
    ),
    (
        "import numpy\nS = 1\nG = numpy.random.default_rng(S)\ndef train(x): return G.random()",
        *("S = 1", "S = 2", "S"),
    ),
    (
        "class T:\n def __init__(s, a): s.a = a\n def __call__(s, x): return s.a\ntrain = T(1)",
        *("T(1)", "T(2)", "the objective's a"),
    ),
    (
        "class B:\n def f(s): return 1\nclass N(B): pass\ndef train(x): return N().f()",
        *("return 1", "return 2", "B.f"),
    ),
    ("class C:\n _a = 1\ndef train(x): return C._a", "= 1", "= 2", "C._a"),
    (
        "import dataclasses\n@dataclasses.dataclass(slots=True)\nclass C:\n a: int\n"
        "c = C(1)\ndef train(x): return f(c)",
        *("C(1)", "C(2)", "c.a"),
    ),
    (
        "import functools\n@functools.cache\ndef f(): return 1\ndef train(x): return f()",
        *("return 1", "return 2", "f"),
    ),
    (
        "import contextlib\n@contextlib.contextmanager\ndef f(): yield 1\ndef train(x): f()",
        *("yield 1", "yield 2", "f"),
    ),
    ("def a(): return 1\ndef train(x): return globals()[x]()", "return 1", "return 2", "a"),
    ("F = [lambda: 1]\ndef train(x): return F[x]()", "lambda: 1", "lambda: 2", "F"),
    (
        "import fractions\nF = fractions.Fraction(1, 3)\ndef train(x): return F * x",
        *("1, 3", "2, 3", "F"),
    ),
    (
        "import time\nC = {'a': 1, 't': time.time()}\nA = C['a']\ndef train(x): return A",
        *("'a': 1", "'a': 2", "A"),
    ),
    (
        "import own_helpers as h\nh.SCALE = 3\ndef train(x): return h.scaled(x)",
        *("= 3", "= 4", "own_helpers.SCALE"),
    ),
]


@pytest.mark.parametrize(("script", "old", "new", "name"), EDITS)
def test_an_edit_is_named(run, script, old, new, name):
    before = taken(run(script))
    assert differences(before, taken(run(script))) == []
    assert name in differences(before, taken(run(script.replace(old, new))))


@pytest.mark.parametrize(
    ("script", "name"),
    [
        ("from own_helpers import scaled\ndef train(x): return scaled(x)", "own_helpers.SCALE"),
        ("import own_helpers\ndef train(x): return getattr(own_helpers, x)", "own_helpers.SCALE"),
        ("def train(x):\n import own_helpers\n return own_helpers.scaled(x)", "own_helpers.py"),
        ("import importlib\ndef train(x): importlib.import_module('own_helpers')", "helpers.py"),
        ("import os\ndef train(x): os.execv(P, [P, '-m', 'own_helpers', x])", "own_helpers.py"),
        ("import os\ndef train(x): os.system(f'python own_helpers.py {x}')", "own_helpers.py"),
    ],
)
def test_an_edit_to_another_file_is_named(run, script, name):
    before = taken(run(script))
    assert differences(before, taken(run(script, f"# A comment.\n{HELPERS}"))) == []
    (changed,) = differences(before, taken(run(script, HELPERS.replace("= 2", "= 5"))))
    assert changed.endswith(name)


@pytest.mark.parametrize(
    ("script", "old", "new"),
    [
        ("def train(x):\n return x", "\n return", "\n # Why.\n\n 'A docstring.'\n return"),
        ("def train(x): return f(x, 1)", "x, 1", "\n x,\n 1,\n"),
        ("B = 1\ndef unused(): return B\ndef train(x): return x", "B = 1", "B = 2"),
        ("import own_helpers as h\nh.UNUSED = 1\ndef train(x): return h.scaled(x)", "= 1", "= 2"),
        ("C = {'a': 1, 'queries': 5}\ndef train(x): return C['a']", "5", "9"),
        ("import argparse\nA = argparse.Namespace(a=1, n=5)\ndef train(x): return A.a", "5", "9"),
        (
            "import argparse, functools\nA = argparse.Namespace(a=1, n=5)\n"
            "train = functools.partial(lambda x, args: args.a, args=A)",
            *("5", "9"),
        ),
        ("A = {'a': 1, 'queries': 5}\ndef train(x): return f(A)", "5", "9"),
        ("import time\nT = time.time()\nN = f'{T:.9f}.log'\ndef train(x): print(T, N)", "", ""),
        ("import tempfile\nD = tempfile.mkdtemp(dir='.')\ndef train(x): open(D)", "", ""),
        ("import random\nG = random.Random()\ndef train(x): return G.random()", "", ""),
        ("import threading\nL = threading.Lock()\ndef train(x):\n with L: pass", "", ""),
    ],
)
def test_what_changes_no_score_is_no_edit(run, script, old, new):
    assert differences(taken(run(script)), taken(run(script.replace(old, new)))) == []


BEGINNING_BLANK = [
    "L = []\ndef train(x):\n L.append(x)\n return len(L)",
    "C = {}\ndef f(x):\n if x not in C: C[x] = x\n return C[x]\ndef train(x): return f(x)",
    "def train(x, cache={}): return cache.setdefault(x, len(cache))",
    "N = 0\ndef train(x):\n global N\n N += 1",
    "D = None\ndef train(x):\n global D\n D = D or {'a': x}\n return D['a']",
    "S = {'n': 0}\ndef train(x):\n S['n'] += 1\n return len(S)",
    "def make():\n n = 0\n def f(x):\n  nonlocal n\n  n += 1\n return f\ntrain = make()",
    "import functools\n@functools.cache\ndef f(x): return x\ndef train(x): return f(x)",
]
OTHERS = [
    "import argparse\nA = argparse.Namespace(a=1)\ndef train(x):\n A.x = x\n return str(A)",
    "X = 1\ndef train(x):\n global X\n X *= x",
    "L = []\ndef note(where, x): where.append(x)\ndef train(x): note(L, x)",
    "class T:\n def __call__(s, x): s.last = {'x': [x]}\ntrain = T()",
    "import numpy\nX = numpy.zeros(3)\ndef train(x): X[0] += x",
]


@pytest.mark.parametrize("script", BEGINNING_BLANK + OTHERS)
def test_what_trials_write_to_is_no_edit(run, script):
    module = run(script)
    fingerprints = []
    for x in (1, 2, 3):
        with noting_side_effects():
            fingerprints.append(taken(module))
            module.train(x)
    if script in BEGINNING_BLANK:
        module.train(4)  # As when the winner is trained again.
    for now in (taken(module), taken(run(script))):
        assert [differences(before, now) for before in fingerprints] == [[], [], []]


def test_an_edit_after_a_run_has_written_to_the_value_is_still_an_edit(run):
    module = run("class T:\n a = 1\n def __call__(s, x): s.seen.append(x)\ntrain = T()")
    module.train.seen, module.train.rate = [], 1
    with noting_side_effects():
        before = taken(module)
        module.train(1)
    module.train.rate = 2
    assert differences(before, taken(module)) == ["the objective's rate"]


def test_a_function_counts_as_it_was_loaded_and_not_as_its_file_is_now(run):
    module = run("def train(x): return 1")
    edited = run("def train(x): return 2")
    assert differences(taken(module), taken(edited)) == ["the objective train"]


def test_code_without_a_file_is_compared_too():
    def at_a_prompt(text):
        exec(text, namespace := {"__name__": "__main__"})
        return fingerprint_of({"the objective": namespace["train"]})

    before = at_a_prompt("def f(): return 1\ndef train(): return f()")
    assert differences(before, at_a_prompt("\n\ndef f(): return 1\ndef train(): return f()")) == []
    assert differences(before, at_a_prompt("def f(): return 2\ndef train(): return f()")) == ["f"]


def test_a_callable_that_cannot_be_read_is_not_taken_to_be_unchanged():
    import ctypes

    parts = {"the objective": ctypes.CFUNCTYPE(ctypes.c_int)(lambda: 1)}
    assert differences(fingerprint_of(parts), fingerprint_of(parts)) == ["the objective"]


def test_a_model_is_known_by_its_weights_and_layers():
    import torch

    def model(seed, rate=0.5):
        torch.manual_seed(seed)
        return {"it": torch.nn.Sequential(torch.nn.Linear(2, 2).bfloat16(), torch.nn.Dropout(rate))}

    before = fingerprint_of(model(0))
    assert differences(before, fingerprint_of({"it": model(0)["it"].eval()})) == []
    assert differences(before, fingerprint_of(model(1))) == ["it.0.bias", "it.0.weight"]
    assert differences(before, fingerprint_of(model(0, 0.1))) == ["it.1.p"]


def test_a_moved_program_is_unchanged_in_another_process_and_folder(tmp_path):
    script = """
import json, pathlib
from nas_benchmarks.fingerprints.fingerprint import fingerprint_of
WORDS = {"a", "b", "c", "d"}
COUNTS = {word: 1 for word in WORDS}
DATA = pathlib.Path(__file__).parent.parent / "data"
LOG = pathlib.Path("log").resolve()
FIXED = "%s"
def train(x):
    return x in {"u", "v", "w"} and (WORDS, COUNTS, DATA, LOG, FIXED)
print(json.dumps(fingerprint_of({"the objective": train})))
""" % (tmp_path / "a/project/log")
    found = []
    for seed, name in enumerate(("a/project/one.py", "b/c/project/two.py")):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(script)
        variables = os.environ | {"PYTHONHASHSEED": str(seed)}
        folder = tmp_path / ("b" if seed else "a/project")
        command = [sys.executable, tmp_path / name]
        found.append(json.loads(subprocess.check_output(command, cwd=folder, env=variables)))
    assert found[0].keys() >= {"WORDS", "COUNTS", "DATA", "LOG", "FIXED"}
    assert differences(*found) == []


PLAIN = st.recursive(
    st.none() | st.integers(-2, 2) | st.text("ab", max_size=2),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.tuples(inner)
        | st.dictionaries(st.text("ab", max_size=1) | st.integers(0, 1) | st.none(), inner)
    ),
    max_leaves=6,
)


@given(PLAIN, PLAIN)
def test_plain_values_differ_if_and_only_if_their_fingerprints_do(first, second):
    changed = differences(fingerprint_of({"it": first}), fingerprint_of({"it": second}))
    assert bool(changed) == (first != second)


def test_arrays_are_compared_by_their_contents_and_not_their_layout():
    square = np.arange(4.0).reshape(2, 2)
    before = fingerprint_of({"array": square, "frame": pd.DataFrame(square)})
    same = {"array": np.asfortranarray(square), "frame": pd.DataFrame({0: [0.0, 2], 1: [1.0, 3]})}
    assert differences(before, fingerprint_of(same)) == []
    assert differences(before, fingerprint_of({"array": square.T})) == ["array"]


def test_only_the_users_part_of_a_subclass_counts():
    from nas_gym.space import Space

    class Mine(Space):
        depth = 1

    space = Mine({"a": [1, 2, 3]})
    space.width = 1
    before = fingerprint_of({"space": space})
    assert space.ordered.all()
    assert fingerprint_of({"space": space}) == before
    assert [name for name in before if name.startswith("space.")] == ["space.width"]
