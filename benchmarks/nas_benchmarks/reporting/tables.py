"""A table of text, and its forms for a terminal, for LaTeX and for a spreadsheet."""

import csv
import math
import re
import textwrap
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TextIO

from tabulate import tabulate

from nas_benchmarks.reporting.estimates import FOOTNOTES, Best, Estimate, digits_for

BEST = "Bold: the best, and the next that cannot be told from it (t-test, Holm's correction, 5%)."
TUNED = "¶"
_FOOTNOTES = dict(FOOTNOTES.values()) | {TUNED: "The agent was tuned on data that is counted here."}
_FIGURE = re.compile(rf"(-|[-+]?\d[-+\d.,e%±\[\] ]*[{''.join(_FOOTNOTES)}]*)?")


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""
    name: str = ""  # Of its file. By default, after its title.
    folded: bool = False  # Whether the page shows it only on request.
    # Sentences without which its figures would mislead. Unlike the note, LaTeX prints them too.
    facts: Sequence[str] = ()

    @classmethod
    def of(cls, title: str, rows: Sequence[Mapping[str, str]], *rest: Any, **named: Any) -> "Table":
        """Make a table from rows by column. Columns that are wholly "-" are left out."""
        keys = dict.fromkeys(key for row in rows for key in row)
        header = [key for key in keys if any(row.get(key, "-") != "-" for row in rows)]
        return cls(
            title, header, [[row.get(k, "-") for k in header] for row in rows], *rest, **named
        )

    @property
    def notes(self) -> str:
        cells = [cell for row in self.rows for cell in row]
        best = BEST if any(isinstance(cell, Best) for cell in cells) else ""
        footnotes = [
            f"{mark} {text}"
            for mark, text in _FOOTNOTES.items()
            if any(re.search(rf"[\d\]][†‡§]?{mark}", cell) for cell in cells)
        ]
        return " ".join(filter(None, (*self.facts, self.note, best, *footnotes)))

    @property
    def numeric(self) -> list[bool]:
        """For each column, whether it holds only figures."""
        return [all(map(_FIGURE.fullmatch, column)) for column in zip(*self.rows, strict=True)]

    def text(self, **options: Any) -> str:
        rows = [[f"*{c}" if isinstance(c, Best) else c for c in row] for row in self.rows]
        align = ["right" if numeric else "left" for numeric in self.numeric]
        body = tabulate(rows, self.header, disable_numparse=True, colalign=align, **options)
        notes = _wrapped(self.notes.replace("Bold:", "*:"), 100)
        return "\n".join([self.title, body, *notes])

    def markdown(self) -> str:
        """Return the table for the manual, whose cells are all our own text."""
        rows = [[f"**{c}**" if isinstance(c, Best) else c for c in row] for row in self.rows]
        lines = [self.header, ["---"] * len(self.header), *rows]
        body = "\n".join(f"|{'|'.join(line)}|" for line in lines)
        return f"{body}\n\n{self.notes}".rstrip()

    def latex(self) -> str:
        """Return it for booktabs. If it is wide, long texts wrap, or intervals go underneath."""

        def line(texts: Sequence[str]) -> str:
            # The line before ends in a command that would take these as its arguments.
            guard = "{}" if texts[0].startswith(("[", "*", "(")) else ""
            return guard + " & ".join(texts) + r" \\"

        numeric = self.numeric
        lengths = [max(map(len, column)) for column in zip(*self.rows, strict=True)]
        width = sum(max(n, len(k)) + 3 for n, k in zip(lengths, self.header, strict=True))
        wide = width > 95
        columns = ["r" if figure else "l" for figure in numeric]
        for index, length in enumerate(lengths):
            if wide and length > 32 and not numeric[index]:
                columns[index] = r"p{0.15\linewidth}"
        split = wide and set(columns) <= {"l", "r"}
        body = []
        for row in self.rows:
            parts = [
                [*re.split(r" (?=[\[(])", cell, maxsplit=1), ""] if split and figure else [cell, ""]
                for cell, figure in zip(row, numeric, strict=True)
            ]
            kinds = [r"\textbf{%s}" if isinstance(cell, Best) else "%s" for cell in row]
            body.append(line([kind % _cell(p[0]) for kind, p in zip(kinds, parts, strict=True)]))
            if any(under := [_cell(part[1]) for part in parts]):
                body.append(line([text and rf"{{\scriptsize {text}}}" for text in under]))
        # A line at a time, since a paragraph would need the table's width, which only TeX knows.
        facts = [
            rf"\multicolumn{{{len(columns)}}}{{l}}{{\footnotesize {escaped(text)}}} \\"
            for fact in self.facts
            for text in _wrapped(fact, min(max(width, 60), 90))
        ]
        lines = [
            *(f"% {escaped(text)}" for text in (self.title, self.notes) if text),
            rf"\begin{{tabular}}{{{''.join(columns)}}}",
            r"\toprule",
            line(list(map(escaped, self.header))),
            r"\midrule",
            *body,
            r"\bottomrule",
            *facts,
            r"\end{tabular}",
        ]
        return "\n".join(lines) + "\n"


def _wrapped(text: str, width: int) -> list[str]:
    return textwrap.wrap(text, width, break_on_hyphens=False)


def annotated(cell: str, text: str) -> str:
    """Return the cell with that text after it, and still marked if it was."""
    return Best(cell + text) if isinstance(cell, Best) else cell + text


def cells(
    estimates: Mapping[str, Estimate], best: set[str], brief: bool = False, fewest: int = 4
) -> dict[str, str]:
    """Return estimates that are to be compared as text, with one last digit where that suits."""
    digits = digits_for((estimate.value for estimate in estimates.values()), fewest)
    powers = {power for e in estimates.values() if (power := e.last_digit(brief)) is not None}
    power = max(powers) if powers and max(powers) - min(powers) < 2 else None
    texts = {name: estimate.text(digits, brief, power) for name, estimate in estimates.items()}
    return {name: Best(text) if name in best else text for name, text in texts.items()}


_SYMBOLS = {
    **{symbol: f"\\{symbol}" for symbol in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}",
    "±": r"$\pm$",
    "†": r"$^\dagger$",
    "‡": r"$^\ddagger$",
    "§": r"$^\S$",
    "¶": r"$^\P$",
}
_ACCENTS = re.compile("[A-Za-z][\u0300-\u0303\u0308\u030a\u030c]|[Cc]\u0327")


def _character(character: str) -> str:
    """pdfLaTeX stops at most of Unicode, so there a character that it lacks shows as its code."""
    if not character.isprintable():
        return " "
    if character in _SYMBOLS or character.isascii():
        return _SYMBOLS.get(character, character)
    if _ACCENTS.fullmatch(unicodedata.normalize("NFD", character)) or character in "ßæÆøØłŁ":
        return character
    if "\u03b1" <= character <= "\u03c9" and character not in "\u03bf\u03c2":
        return f"$\\{unicodedata.name(character).split()[-1].lower().replace('mda', 'mbda')}$"
    return rf"\ifdefined\Umathchar {character}\else [U+{ord(character):04X}]\fi{{}}"


def escaped(text: str) -> str:
    """Return the text, such that LaTeX prints it and runs none of it."""
    return re.sub("-(?=-)", "-{}", "".join(map(_character, unicodedata.normalize("NFC", text))))


def _cell(text: str) -> str:
    figure = text != "-" and _FIGURE.fullmatch(f"0{text}" if text.startswith("[") else text)
    return re.sub(r"(?<![\de])-", "$-$", escaped(text)) if figure else escaped(text)


_NUMBER = re.compile(r"[+-]\d+(\.\d+)?")


def _csv_cell(value: Any) -> Any:
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return value if _NUMBER.fullmatch(value) else f"'{value}"  # Or it would run as a formula.
    return "" if isinstance(value, float) and math.isnan(value) else value


def write_csv(file: TextIO, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Write CSV in which text stays text."""
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(_csv_cell, header))
    writer.writerows(map(_csv_cell, row) for row in rows)
