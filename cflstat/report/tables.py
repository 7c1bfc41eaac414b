"""Sheets as LaTeX, HTML, Markdown and Word. In each, users' text stays text."""

import html
import io
import re
from collections.abc import Callable, Sequence

from tabulate import LATEX_ESCAPE_RULES, tabulate

from cflstat._base.errors import CflstatError, one_of
from cflstat._base.files import PathLike, as_path, replacing
from cflstat._base.spelling import arg
from cflstat.report.sheets import Sheet
from cflstat.report.text import as_text, one_line

_ENDINGS = {".tex": "latex", ".html": "html", ".md": "markdown", ".docx": "word", ".txt": "text"}
_LATEX = str.maketrans(
    {**LATEX_ESCAPE_RULES, "|": r"\textbar{}", "[": "{[}", "*": "{*}", "`": "{`}"}
)


def write_table(sheets: Sequence[Sheet], format: str | None, path: PathLike | None) -> str | None:
    if format is None and path is not None:
        format = _ENDINGS[one_of("The file's ending", as_path(path).suffix.lower(), _ENDINGS)]
    word = one_of("format", format or "markdown", _ENDINGS.values()) == "word"
    if path is None:
        if word:
            raise CflstatError(f"A Word table is a file. Give its {arg('path')}, ending in .docx.")
        return _TEXTS[format or "markdown"](sheets)
    with replacing(path) as file:
        file.write(_word(sheets) if word else f"{_TEXTS[str(format)](sheets)}\n".encode())
    return None


def as_html(sheets: Sequence[Sheet]) -> str:
    parts = []
    for sheet in sheets:
        if sheet.title:
            parts.append(f"<h3>{html.escape(sheet.title)}</h3>")
        if sheet.rows:
            parts.append(f'<div style="overflow-x:auto">{_body(sheet, "html", one_line)}</div>')
        parts += [f"<p>{html.escape(note)}</p>" for note in sheet.notes]
    return "\n".join(parts)


def _markdown(sheets: Sequence[Sheet]) -> str:
    def escape(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|&$~^@#!{}])", r"\\\1", one_line(text).strip())

    parts = []
    for sheet in sheets:
        if sheet.title:
            parts.append(f"**{escape(sheet.title)}**")
        parts += [_body(sheet, "pipe", escape)] if sheet.rows else []
        parts += map(escape, sheet.notes)
    return "\n\n".join(parts)


def _latex(sheets: Sequence[Sheet]) -> str:
    def escape(text: str) -> str:
        return one_line(text).translate(_LATEX)

    parts = []
    for sheet in sheets:
        lines = [r"\begin{table}[htbp]", r"\centering"]
        if sheet.title:
            lines.append(rf"\caption{{{escape(sheet.title)}}}")
        if sheet.rows:
            # tabulate's booktabs style would escape once more, so only its rules are borrowed.
            body = _body(sheet, "latex_raw", escape)
            for rule in ("top", "mid", "bottom") if sheet.header else ("top", "bottom"):
                body = body.replace("\\hline", f"\\{rule}rule", 1)
            lines.append(body if sheet.header else body.replace("{ll}", r"{lp{0.8\linewidth}}", 1))
        if sheet.notes:
            notes = escape(" ".join(sheet.notes))
            lines.append(rf"\par\smallskip\parbox{{0.9\linewidth}}{{\footnotesize {notes}}}")
        parts.append("\n".join([*lines, r"\end{table}"]))
    return "\n\n".join(parts)


def _body(sheet: Sheet, style: str, escape: Callable[[str], str]) -> str:
    width = len(sheet.rows[0])
    header = sheet.header
    if not header and style == "pipe":  # Markdown has no table without one
        header = [""] * width
    return tabulate(
        [list(map(escape, row)) for row in sheet.rows],
        list(map(escape, header)),
        style,
        disable_numparse=True,
        colalign=[
            "left" if at < sheet.left or not sheet.header else "right" for at in range(width)
        ],
    )


def _word(sheets: Sequence[Sheet]) -> bytes:
    from docx import Document
    from docx.enum.text import WD_ALIGN_PARAGRAPH

    document = Document()
    document.core_properties.author = document.core_properties.comments = ""
    for sheet in sheets:
        document.add_paragraph(one_line(sheet.title), "Caption")
        if sheet.rows:
            grid = document.add_table(0, len(sheet.rows[0]), "Light Shading")
            for row in (sheet.header, *sheet.rows) if sheet.header else sheet.rows:
                for at, (cell, text) in enumerate(zip(grid.add_row().cells, row, strict=True)):
                    cell.text = one_line(text)
                    if at >= sheet.left and sheet.header:
                        cell.paragraphs[0].alignment = WD_ALIGN_PARAGRAPH.RIGHT
        for note in sheet.notes:
            document.add_paragraph(one_line(note))
    document.save(file := io.BytesIO())
    return file.getvalue()


_TEXTS: dict[str, Callable[[Sequence[Sheet]], str]] = {
    "markdown": _markdown,
    "latex": _latex,
    "html": as_html,
    "text": as_text,
}
