"""table(): a result in a document's format."""

from typing import Any

import pandas as pd

from cflstat._base.errors import CflstatError
from cflstat._base.files import PathLike
from cflstat.report.results import Shown
from cflstat.report.sheets import plain
from cflstat.report.tables import write_table


def table(result: Any, format: str | None = None, path: PathLike | None = None) -> str | None:
    """A result, or a pandas table, as "markdown", "latex", "html", "text" or "word".

    Without `path` it returns the text. With one it writes the file, in the format of its ending.
    A fit gives its effects, or its profile if it has no treatment; a match gives its balance.
    LaTeX tables need the package booktabs.
    """
    if isinstance(result, pd.DataFrame):
        sheets = [plain(result.reset_index() if result.index.name else result)]
    elif isinstance(result, Shown):
        sheets = result.tables()
    else:
        raise CflstatError(f"A {type(result).__name__} has no table. Pass a result of cflstat.")
    return write_table(sheets, format, path)
