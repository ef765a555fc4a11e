"""Labels as people store them: names, numbers, lists, 0/1 vectors and 0/1 columns."""

import codecs
import itertools
import json
import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from nas_gym.data.columns import Table
from nas_gym.errors import DataError

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
# As Python, NumPy, JSON, R and databases print a list, a tuple or a set.
_BRACKETED = re.compile(r"\[(.*)\]|\{(.*)\}|(?:c|set|character)?\((.*)\)", re.DOTALL)
_ITEM = re.compile(rf"\s*(?:np\.\w+\(([^()]*)\)|({_QUOTED})|([^,'\"\[\]{{}}][^,\[\]{{}}]*))\s*,?")
NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE)
_WHOLE = re.compile(r"(-?[1-9]\d*)[.,]0*(?:e\+?0+)?|-?0[.,]0*(?:e\+?0+)?")
_BITS = re.compile(r"[01]([ ;|][01])+|[01](,\s?[01]){2,}")
_FLAGS = dict.fromkeys(("1", "true", "yes", "y", "x"), True)
_FLAGS |= dict.fromkeys(("0", "false", "no", "n"), False)


class Labels(NamedTuple):
    """`classes` is set if the file says yes or no to each class. Then a row may have none of them,
    which differs from having no answer: None."""

    rows: Sequence[list[str] | None]
    classes: list[str] | None = None


def read_labels(
    table: Table, columns: str | Sequence[str], separator: str | None, as_written: bool
) -> Labels:
    """From one column, or from a 0/1 column for each class."""
    names = _column_names(table, columns)
    if len(names) > 1:
        return _from_columns(table, names)
    (name,) = names
    cells = table.columns[name]
    rows = [cell if isinstance(cell, list) else cell.split(separator or "\0") for cell in cells]
    if as_written:
        return Labels(rows)
    lists = _written_lists(table, name)
    rows = [
        lists.get(c, row) if isinstance(c, str) else c for c, row in zip(cells, rows, strict=True)
    ]
    rows = [[label for label in map(str.strip, row) if label] for row in rows]
    spelt = _one_spelling({label for row in rows for label in row}, table.decimal_comma)
    rows = [[spelt.get(label, label) for label in row] for row in rows]
    return _from_vectors(table, name, rows) or Labels(rows)


def _column_names(table: Table, columns: str | Sequence[str]) -> list[str]:
    if isinstance(columns, str):
        try:
            return [table.name(columns, "label_column")]
        except DataError as error:
            if "," not in columns:
                flagged = [name for name in table.columns if _holds_flags(table, name)]
                if len(flagged) < 2:
                    raise
                raise DataError(
                    f"{error}\nFor a 0/1 column per class, list them: "
                    f"label_column={','.join(flagged)}"
                ) from None
        columns = [name for name in columns.split(",") if name.strip()]
    return list(dict.fromkeys(table.name(name, "label_column") for name in columns or [""]))


def _flag(cell: object) -> bool | None:
    text = str(cell).strip().lower()
    whole = _WHOLE.fullmatch(text)
    return _FLAGS.get(whole[1] or "0" if whole else text)


def _holds_flags(table: Table, name: str) -> bool:
    filled = {str(cell).strip() for cell in itertools.islice(table.columns[name], 1000)} - {""}
    return bool(filled) and None not in map(_flag, filled)


def _from_columns(table: Table, names: list[str]) -> Labels:
    """An empty cell means no, unless the file writes out its noes."""
    flags = {}
    for name in names:
        cells = [str(cell).strip() for cell in table.columns[name]]
        known = {cell: _flag(cell) for cell in dict.fromkeys(cells)}
        if odd := [cell for cell, flag in known.items() if cell and flag is None]:
            fault = "is not 0 or 1, as it must be when label_column names a column per class"
            raise table.complain(name, cells.index(odd[0]), fault)
        flags[name] = [known[cell] for cell in cells]
    has_noes = any(False in column for column in flags.values())
    rows: list[list[str] | None] = []
    for row, answers in enumerate(zip(*flags.values(), strict=True)):
        blanks = answers.count(None)
        if has_noes and 0 < blanks < len(names):
            raise table.complain(names[answers.index(None)], row, "is empty: write 0 or 1")
        chosen = [name for name, answer in zip(names, answers, strict=True) if answer]
        rows.append(None if has_noes and blanks else chosen)
    return Labels(rows, sorted(names))


def _written_lists(table: Table, name: str) -> dict[str, list[str]]:
    """Return the items of each cell that is a list printed as text, such as ['a', 'b'].

    Labels such as [bug] or (0, 5] are names. So brackets make lists only if they hold quoted items,
    or if every cell has them and some hold several items.
    """
    cells = table.columns[name]
    texts = dict.fromkeys(cell for cell in cells if isinstance(cell, str) and cell.strip())
    if texts and all(_BITS.fullmatch(text.strip()) for text in texts):
        return {text: re.findall("[01]", text) for text in texts}
    found = {text: _BRACKETED.fullmatch(text.strip()) for text in texts}
    insides = {text: match[match.lastindex or 0] for text, match in found.items() if match}
    lists = {text: _items(inside) for text, inside in insides.items()}
    quoted = any(re.match(rf"\s*(np\.str_\()?({_QUOTED})", inside) for inside in insides.values())
    several = any(items is not None and len(items) != 1 for items in lists.values())
    if not quoted and not (several and len(lists) == len(texts)):
        return {}
    for text in texts:
        cut_short = text not in lists and re.match(r"""\s*[\[({]['"]""", text)
        if cut_short or lists.get(text, []) is None:
            raise table.complain(name, cells.index(text), "is not a label or a list of labels")
    return {text: items or [] for text, items in lists.items()} | {"character(0)": []}


def _items(inside: str) -> list[str] | None:
    """Return None if they are not a flat list. NumPy puts no commas between items."""
    if all(NUMBER.fullmatch(w) or w in ("True", "False") for w in inside.split()):
        return inside.replace(",", " ").split()
    items = []
    end = 0
    inside = inside.rstrip()
    while end < len(inside):
        if not (match := _ITEM.match(inside, end)) or match[0].lstrip().startswith(":"):
            return None
        item = match[match.lastindex or 0]
        end = match.end()
        if re.fullmatch(_QUOTED, item):
            items.append(_unquoted(item))
        elif item.strip() not in ("None", "null", "nan"):
            items.append(item)
    return items


def _unquoted(item: str) -> str:
    try:
        return str(json.loads(item))
    except ValueError:
        escape = r"""\\([\\'"nrt]|x[0-9a-f]{2}|u[0-9a-f]{4})"""
        return re.sub(escape, lambda m: codecs.decode(m[0], "unicode_escape"), item[1:-1])


def _one_spelling(labels: Collection[str], decimal_comma: bool) -> dict[str, str]:
    """1.0 becomes 1. Among labels such as 1.0 and 1.1 it stays, unless 1 is there too."""
    numbers = [label for label in labels if decimal_comma or "," not in label]
    whole = {label: found[1] or "0" for label in numbers if (found := _WHOLE.fullmatch(label))}
    if not fractions(labels):
        return whole
    shortest = {plain: label for label, plain in sorted(whole.items(), reverse=True)}
    return {label: plain if plain in labels else shortest[plain] for label, plain in whole.items()}


def fractions(labels: Collection[str]) -> list[str]:
    """Return the labels that are numbers, but not whole ones."""
    numbers = (label for label in labels if NUMBER.fullmatch(label))
    return sorted(n for n in numbers if not n.lstrip("+-").isdigit() and not _WHOLE.fullmatch(n))


def _from_vectors(table: Table, name: str, rows: list[list[str]]) -> Labels | None:
    """Lists of one length with only 0 and 1 are vectors, whose positions name the classes."""
    lengths = Counter(len(row) for row in rows if row)
    values = {label for row in rows for label in row}
    flags = {value: _flag(value) for value in values}
    binary = None not in flags.values()
    if max(lengths, default=0) < 2 or not (binary or all(map(NUMBER.fullmatch, values))):
        return None
    width = lengths.most_common(1)[0][0]
    if binary and len(lengths) == 1:
        chosen = [[str(k) for k, v in enumerate(row) if flags[v]] if row else None for row in rows]
        return Labels(chosen, list(map(str, range(width))))
    # A list of class numbers has no reason to repeat one, nor to hold probabilities.
    repeating = 2 * sum(len(set(row)) < len(row) for row in rows) > lengths.total()
    if repeating or (len(lengths) == 1 and any(v.startswith("0.") for v in fractions(values))):
        for index, row in enumerate(rows):
            if row and (len(row) != width or any(flags[value] is None for value in row)):
                fault = f"looks like a vector of labels, but is not {width} values of 0 or 1"
                raise table.complain(name, index, fault)
    return None
