"""A sheet of a workbook."""

import pandas as pd

from cflstat.data.column import label
from cflstat.data.io.layout import HEAD_ROWS, data_rows, find_layout
from cflstat.data.io.request import USUAL_MISSING, Request
from cflstat.data.series import Kind, kind_of


def read_sheet(request: Request) -> pd.DataFrame:
    """A sheet's table. Its cells are read as they are stored, and then each column is typed."""
    with pd.ExcelFile(request.path, engine="calamine") as book:
        cells = pd.read_excel(
            book,
            request.chosen(book.sheet_names, "sheet"),
            header=None,
            skiprows=request.skip,
            na_filter=False,
            dtype=object,  # or pandas would turn text codes such as 007 into numbers
        )
    head = [[label(cell) for cell in row] for row in cells.head(HEAD_ROWS).to_numpy()]
    layout = find_layout(head, request.skip, request.header_rows, request.missing.everywhere)
    request.missing.check_names(layout.names)
    cells = cells.iloc[layout.start :].reset_index(drop=True)

    def typed(rows: pd.DataFrame) -> pd.DataFrame:
        columns = (_typed(rows[at], name, request) for at, name in enumerate(layout.names))
        return pd.DataFrame(dict(enumerate(columns))).set_axis(layout.names, axis=1)

    return data_rows(typed(cells), layout, lambda kept: typed(cells[kept].reset_index(drop=True)))


def _typed(cells: pd.Series, name: str, request: Request) -> pd.Series:
    """A column in the type of its cells. Among numbers or dates, NA and its like are missing."""
    stripped = [cell.strip() if isinstance(cell, str) else cell for cell in cells]
    cells = pd.Series(stripped, dtype=object)
    cells = cells.mask(request.missing.rows(name, cells) | (cells == ""))
    without_usual_codes = cells.mask(cells.isin(USUAL_MISSING))
    if kind_of(without_usual_codes) is Kind.TEXT:
        return cells.infer_objects()
    return without_usual_codes.infer_objects()
