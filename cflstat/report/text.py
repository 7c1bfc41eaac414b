"""Sheets as plain text."""

import re
import textwrap
from collections.abc import Iterable

from cflstat.report.sheets import Sheet

WIDTH = 92
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ufffe\uffff]")


def one_line(text: str) -> str:
    """Users' text without the characters that would steer a terminal or break a table."""
    return _CONTROLS.sub(" ", text)


def as_text(sheets: Iterable[Sheet]) -> str:
    return "\n\n".join(map(_sheet, sheets))


def _sheet(sheet: Sheet) -> str:
    lines = [_wrapped(sheet.title, "", "  ")] if sheet.title else []
    if sheet.header:
        lines += _grid(sheet)
    elif sheet.rows:
        width = max(len(name) for name, _ in sheet.rows) + 2
        lines += [_wrapped(t, f"  {name:<{width}}", " " * (width + 2)) for name, t in sheet.rows]
    indent = "  " if lines else ""
    return "\n".join([*lines, *(_wrapped(note, indent, indent) for note in sheet.notes)])


def _wrapped(text: str, first: str, later: str) -> str:
    return textwrap.fill(
        one_line(text), WIDTH, initial_indent=first, subsequent_indent=later, break_on_hyphens=False
    )


def _grid(sheet: Sheet) -> list[str]:
    cells = [list(map(one_line, row)) for row in (sheet.header, *sheet.rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [
        "  " + "  ".join(
            cell.ljust(width) if at < sheet.left else cell.rjust(width)
            for at, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in cells
    ]  # fmt: skip
