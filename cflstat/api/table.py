"""table(): a result in a document's format."""

from typing import Any

import pandas as pd

from cflstat._base.errors import CflstatError
from cflstat._base.files import PathLike
from cflstat.report.results import Shown
from cflstat.report.sheets import plain
from cflstat.report.tables import write_table


def table(result: Any, format: str | None = None, path: PathLike | None = None) -> str | None:
    """A result as a table for a document.

    Parameters
    ----------
    result : result of cflstat or pandas.DataFrame
        A fit gives its effects, or its profile if it has no treatment. A match gives its balance.
    format : {"markdown", "latex", "html", "text", "word"}, optional
        By default that of the ending of `path` (.md, .tex, .html, .txt or .docx), or else
        "markdown". LaTeX tables need the package booktabs.
    path : str or path-like, optional
        The file to write or replace. "word" needs one.

    Returns
    -------
    str or None
        The text, or None if it was written to `path`.

    Examples
    --------
    >>> import cflstat as cs
    >>> nsw = cs.datasets.load("nsw")
    >>> print(cs.table(nsw.groupby("treat")[["age"]].max()))
    | treat   |   age |
    |:--------|------:|
    | 0       |    55 |
    | 1       |    48 |
    >>> fit = cs.cfl("re78 ~ age + educ", nsw, treatment="treat", propensity="design", k=2)
    >>> "toprule" in cs.table(fit, "latex")
    True
    """
    if isinstance(result, pd.DataFrame):
        sheets = [plain(result.reset_index() if result.index.name else result)]
    elif isinstance(result, Shown):
        sheets = result.tables()
    else:
        raise CflstatError(f"A {type(result).__name__} has no table. Pass a result of cflstat.")
    return write_table(sheets, format, path)
