"""read(): a data file as a pandas table. Each format is parsed by one library call."""

import codecs
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from cflstat._base.errors import CflstatError, CflstatWarning, one_of, true_or_false, whole_number
from cflstat._base.files import PathLike, as_path
from cflstat._base.spelling import arg
from cflstat.data.damage import numbers_as_text
from cflstat.data.io.labelled_files import read_parquet, read_spss, read_stata
from cflstat.data.io.r_file import read_r
from cflstat.data.io.request import USUAL_MISSING, Missing, Request
from cflstat.data.io.sheet import read_sheet
from cflstat.data.io.text import read_text
from cflstat.data.series import Kind, from_series, kind_of

Codes = str | float | Sequence[str | float]


class _Format(NamedTuple):
    """`options` are those that apply to it, besides `missing`."""

    kind: str
    reader: Callable[[Request], pd.DataFrame]
    options: tuple[str, ...]


_TEXT = _Format(
    "delimited text", read_text, ("separator", "decimal", "skip", "header_rows", "encoding")
)
_SHEET = _Format("a workbook", read_sheet, ("table", "skip", "header_rows"))
_FORMATS = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".txt"), _TEXT),
    ".parquet": _Format("a Parquet file", read_parquet, ()),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), _SHEET),
    ".dta": _Format("a Stata file", read_stata, ("labels", "encoding")),
    **dict.fromkeys((".sav", ".zsav"), _Format("an SPSS file", read_spss, ("labels", "encoding"))),
    **dict.fromkeys(
        (".rds", ".rda", ".rdata"),
        _Format("an R data file", read_r, ("table", "labels", "encoding")),
    ),
}
_DEFAULTS = {"labels": True} | dict.fromkeys(
    ("table", "separator", "decimal", "skip", "header_rows", "encoding")
)


def read(
    path: PathLike,
    *,
    table: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    skip: int | None = None,
    header_rows: int | None = None,
    encoding: str | None = None,
    missing: Codes | Mapping[str, Codes] | None = None,
    labels: bool = True,
) -> pd.DataFrame:
    """Read a CSV, TSV, Parquet, Excel, Stata, SPSS, RDS or RData file, known by its ending.

    Args:
        table: The sheet of a workbook or the object of an RData file, if it has several.
        separator: Between the fields of a text file. By default it is detected.
        decimal: "." (the default) or ",", in a text file. If given, the other may mark thousands.
        skip: Lines above the header of a text file or sheet.
        header_rows: The rows of its header, of which the first has the names. By default one, or
            those of a Qualtrics export.
        encoding: Such as "latin-1" or "utf-16". By default UTF-8, or what the file declares.
        missing: The values that mean missing, such as [-99, "refused"], or those by column, as in
            {"income": [999]}. In a text file or sheet the default is NA, N/A, "." and their like.
        labels: Whether a column whose every value has a value label becomes a factor.

    Missing codes become missing. `attrs` keeps "value_labels", "variable_labels" and the counts
    of "missing_codes", each by column.
    """
    file, name = as_path(path), repr(str(path))
    ending = Path(str(path).lower().removesuffix(".gz")).suffix
    if not file.is_file():
        found = "is a folder" if file.is_dir() else "does not exist"
        raise CflstatError(f"{name} {found}. Give the path of a data file.")
    if ending not in _FORMATS:
        raise CflstatError(f"The kind of {name} is unknown. It must end in {', '.join(_FORMATS)}.")
    if not file.stat().st_size:
        raise CflstatError(f"{name} is empty. Save or copy it again.")
    form = _FORMATS[ending]
    request = Request(
        file,
        table,
        _checked_separator(separator),
        None if decimal is None else one_of("decimal", decimal, (".", ",")),
        None if skip is None else whole_number("skip", skip, 0, 1_000_000),
        None if header_rows is None else whole_number("header_rows", header_rows, 1, 20),
        _checked_encoding(encoding),
        Missing.of(missing, USUAL_MISSING if form in (_TEXT, _SHEET) else ()),
        true_or_false("labels", labels),
    )
    for option, default in _DEFAULTS.items():
        if getattr(request, option) != default and option not in form.options:
            raise CflstatError(f"{arg(option)} does not apply to {form.kind}. Leave it out.")
    try:
        frame = form.reader(request)
    except CflstatError as error:
        raise CflstatError(f"{name} {error}") from None
    except Exception as error:  # each library fails in ways of its own
        cause = re.sub(r"\s+", " ", str(error).partition("\n")[0]).strip(" .")[:120]
        raise CflstatError(
            f"{name} cannot be read as {form.kind} ({cause or type(error).__name__}). It may be cut"
            " short, or be another kind of file under this ending."
        ) from error
    if frame.empty:
        raise CflstatError(f"{name} has no rows of data. Check that it was saved whole.")
    frame.columns = pd.Index([str(column) for column in frame.columns])
    if form in (_TEXT, _SHEET):
        _warn_of_numbers_as_text(frame)
    return frame


def _checked_separator(separator: object) -> str | None:
    separator = "\t" if separator in ("\\t", "tab") else separator  # as a shell hands it over
    if separator is None or (isinstance(separator, str) and re.fullmatch(r"[\t !#-~]", separator)):
        return separator
    raise CflstatError(f"separator must be one character, such as ';', not {separator!r}.")


def _checked_encoding(encoding: object) -> str | None:
    try:
        "".encode("utf-8" if encoding is None else str(encoding))
    except LookupError:
        raise CflstatError(
            f"{arg('encoding', encoding)} is not known. Try 'latin-1' or 'utf-16'."
        ) from None
    if encoding is None:
        return None
    return codecs.lookup(str(encoding)).name.replace("iso8859", "iso-8859")  # as iconv spells it


def _warn_of_numbers_as_text(frame: pd.DataFrame) -> None:
    for name, series in frame.head(10_000).items():
        if kind_of(series) is Kind.TEXT:
            problem = numbers_as_text(from_series(str(name), series), allow_codes=True)
            if problem:
                warnings.warn(problem, CflstatWarning, stacklevel=3)
