"""What the user's source says that their running program does not.

Every digest here ignores comments, docstrings and layout.
"""

import ast
import functools
import importlib.util
import linecache
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from types import CodeType

from nas_benchmarks.fingerprints.bytecode import code_digest, imported_names, nested, short_digest
from nas_benchmarks.fingerprints.own_modules import is_own

Namespace = Mapping[str, object]  # A module's variables.
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_MODULE_NAME = re.compile(r"(?:^| )-m ([A-Za-z_][\w.]*)")
_SCRIPT_NAME = re.compile(r"[\w./-]+\.(?:py|sh)\b")
# Functions that give something else each time that a program runs.
_VOLATILE_CALLS = {
    *("time", "time_ns", "perf_counter", "monotonic", "process_time", "strftime", "ctime"),
    *("now", "utcnow", "today", "uuid1", "uuid4", "token_hex", "getpid", "gethostname"),
    *("mkdtemp", "mkstemp", "TemporaryDirectory", "NamedTemporaryFile"),
}
_BLANK = re.compile(
    r"None|False|0|0\.0|''|\[0?\]|\{\}|-?\w+\.inf|-?float\('-?inf'\)|"
    r"(\w+\.)?(list|dict|set|deque|Counter|OrderedDict|defaultdict)\((|list|dict|set|int|float)\)"
)
_RUN_OPTIONS = ("queries", "proposals", "cost", "minutes", "workers", "same_scores", "verbose")
_CONVERSIONS = {"str", "int", "float", "round", "Path", "join", "format"}


class Source:
    """One file, or one cell of a notebook. If it does not compile, it counts as empty."""

    def __init__(self, text: str | bytes) -> None:
        self._tree = ast.Module([], [])
        self._compiled: set[str] = set()
        with suppress(SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
            code = compile(tree, "", "exec", dont_inherit=True)
            self._compiled = set(map(code_digest, nested(code)))
            self._tree = tree
        for node in ast.walk(self._tree):
            if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
                node.body = [each for each in node.body if not _is_docstring(each)]

    def digest(self) -> str:
        """Return a digest of all of it."""
        return short_digest(ast.unparse(self._tree))

    def function_digest(self, code: CodeType) -> str | None:
        """Return a digest of a function's text, unless that was edited after it was compiled."""
        nodes = self._functions.get(code.co_firstlineno, [])
        if len(nodes) != 1 or code_digest(code) not in self._compiled:
            return None
        (node,) = nodes
        body = node.body if isinstance(node.body, list) else [node.body]
        return short_digest("\n".join(map(ast.unparse, [node.args, *body])))

    @functools.cached_property
    def _functions(self) -> dict[int, list[ast.FunctionDef | ast.Lambda]]:
        found = defaultdict(list)
        for node in ast.walk(self._tree):
            if isinstance(node, ast.FunctionDef | ast.Lambda):
                decorators = getattr(node, "decorator_list", [])
                found[min(each.lineno for each in [node, *decorators])].append(node)
        return found

    @functools.cached_property
    def assignments(self) -> dict[str, list[ast.expr]]:
        """What is given to each variable, attribute, keyword and constant key, by its name."""
        found = defaultdict(list)
        for node in ast.walk(self._tree):
            for name, value in _assigned_in(node):
                found[name].append(value)
        return found

    @functools.cached_property
    def definitions(self) -> dict[str, list[ast.expr]]:
        """The same, less what is given inside a function."""
        functions = (node for node in ast.walk(self._tree) if isinstance(node, _FUNCTIONS))
        inside = {node for function in functions for node in ast.walk(function)}
        return {
            name: outside
            for name, values in self.assignments.items()
            if (outside := [value for value in values if value not in inside])
        }

    def imports(self) -> Iterator[str]:
        """Yield the name of each module that it may import."""
        for node in ast.walk(self._tree):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                members = [alias.name for alias in node.names]
                yield from imported_names("." * node.level, node.module or "", members)


def _is_docstring(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def _assigned_in(node: ast.AST) -> Iterator[tuple[str, ast.expr]]:
    match node:
        case ast.Assign(targets=targets, value=value):
            yield from ((name, value) for target in targets for name in _names_of(target))
        case ast.AnnAssign(target=target, value=ast.expr() as value):
            yield from ((name, value) for name in _names_of(target))
        case ast.withitem(optional_vars=ast.expr() as target, context_expr=value):
            yield from ((name, value) for name in _names_of(target))
        case ast.For(target=target, iter=value):
            yield from ((name, value) for name in _names_of(target))
        case ast.keyword(arg=str(name), value=value):
            yield name, value
        case ast.arguments(args=parameters, defaults=defaults):
            for parameter, value in zip(reversed(parameters), reversed(defaults), strict=False):
                yield parameter.arg, value
        case ast.Dict(keys=keys, values=values):
            for key, value in zip(keys, values, strict=True):
                yield from ((name, value) for name in _names_of(key))


def _names_of(target: ast.expr | None) -> list[str]:
    match target:
        case ast.Name(id=name) | ast.Attribute(attr=name) | ast.Constant(value=str(name)):
            return [name]
        case ast.Subscript(slice=ast.Constant() as key):
            return _names_of(key)
        case ast.Tuple(elts=parts):
            return [name for part in parts for name in _names_of(part)]
    return []


_source = functools.lru_cache(512)(Source)


def source_of(filename: str) -> Source:
    """Return the source that code with that file name came from, as it is now."""
    linecache.checkcache(filename)
    return _source("".join(linecache.getlines(filename)))


def sources_of(namespace: Namespace) -> list[Source]:
    """Return a module's file, or the cells that a notebook has run, the latest first."""
    if isinstance(cells := namespace.get("_ih"), list):
        return [_source(cell) for cell in reversed(cells)]
    file = namespace.get("__file__")
    return [source_of(file)] if isinstance(file, str) else []


def definitions_of(name: str, sources: list[Source]) -> list[ast.expr]:
    """Return the expressions that give a variable its first value."""
    return next((each.definitions[name] for each in sources if name in each.definitions), [])


def values_given_to(name: str, sources: list[Source]) -> list[ast.expr]:
    """Return all that is given to this name, in any scope."""
    values = next((each.assignments[name] for each in sources if name in each.assignments), [])
    # `log=log` hands a value on, and says nothing of where it came from.
    return [value for value in values if _names_of(value) != [name]]


def is_blank(value: ast.expr) -> bool:
    """Say whether this is how a counter, a cache or a log begins."""
    return bool(_BLANK.fullmatch(ast.unparse(value)))


def run_options(sources: list[Source]) -> set[str]:
    """Return the names of what is passed as a run's budget or workers, like n in `queries=a.n`."""
    values = (value for option in _RUN_OPTIONS for value in values_given_to(option, sources))
    return {*_RUN_OPTIONS, *(name for value in values for name in _names_of(value))}


def is_volatile(name: str, sources: list[Source], asking: tuple[str, ...] = ()) -> bool:
    """Say whether all that has this name is made from the time, a temporary folder or the like."""
    values = values_given_to(name, sources)
    if not values or name in asking or len(asking) > 4:
        return False

    def shows_it(node: ast.AST) -> bool:
        match node:
            case ast.Name(id=other):
                return is_volatile(other, sources, (*asking, name))
            case ast.Call(func=called) if _VOLATILE_CALLS.intersection(_names_of(called)):
                return True
            case ast.Call(func=called, args=arguments):
                converts = _CONVERSIONS.intersection(_names_of(called))
                return any(map(shows_it, [called, *arguments] if converts else [called]))
            case ast.BinOp() | ast.JoinedStr() | ast.FormattedValue():
                return any(map(shows_it, ast.iter_child_nodes(node)))
            case ast.Attribute(value=whole) | ast.Subscript(value=whole):
                return shows_it(whole)
        return False

    return all(map(shows_it, values))


def module_files(name: str, beside: Path) -> Iterator[Path]:
    """Yield the user's own files that importing a module would run, and import none of them.

    `beside` is the folder of the file that has the import.
    """
    parts = [part for part in name.split(".") if part]
    dots = len(name) - len(name.lstrip("."))
    folder = [beside, *beside.parents][dots - 1] if dots else _folder_holding(parts[0], beside)
    for count in range(0 if dots else 1, len(parts) + 1):
        stem = folder.joinpath(*parts[:count])
        for path in (stem / "__init__.py", Path(f"{stem}.py")):
            if path.is_file() and is_own(".".join(parts[:count]), str(path)):
                yield path


def _folder_holding(package: str, beside: Path) -> Path:
    with suppress(ImportError, ValueError):
        spec = importlib.util.find_spec(package)
        if spec and spec.submodule_search_locations:
            return Path(next(iter(spec.submodule_search_locations))).parent
        if spec and spec.has_location and spec.origin:
            return Path(spec.origin).parent
    return beside


def scripts_named_in(text: str, beside: Path) -> Iterator[Path]:
    """Yield the Python and shell scripts that a command names."""
    for name in _MODULE_NAME.findall(text[:4096]):
        yield from module_files(name, beside)
        yield from module_files(f"{name}.__main__", beside)
    for name in _SCRIPT_NAME.findall(text[:4096]):
        with suppress(OSError):
            found = [path.resolve() for path in (Path(name), beside / name) if path.is_file()]
            yield from found[:1]


def parses_arguments(path: Path) -> bool:
    """Say whether a module reads the command line."""
    return bool(re.search(rb"\bparse_(known_)?args\(", path.read_bytes()))


def read_script(path: Path) -> tuple[str, list[Path]]:
    """Return the digest of a file of code, and the user's other files that it would run."""
    if path.suffix == ".py":
        source = _source(path.read_bytes())
        imported = [file for name in source.imports() for file in module_files(name, path.parent)]
        return source.digest(), imported
    lines = (line.strip() for line in path.read_text(errors="replace").splitlines())
    commands = [line for line in lines if line and not line.startswith("#")]
    named = [file for line in commands for file in scripts_named_in(line, path.parent)]
    return short_digest("\n".join(commands)), named
