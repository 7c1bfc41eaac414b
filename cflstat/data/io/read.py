"""read(): a data file as a pandas table. Each format is parsed by one library call."""

import codecs
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from cflstat._base.errors import CflstatError, CflstatWarning, one_of, true_or_false, whole_number
from cflstat._base.files import PathLike, as_path
from cflstat._base.spelling import arg
from cflstat.data.damage import numbers_as_text
from cflstat.data.io.labelled_files import read_parquet, read_spss, read_stata
from cflstat.data.io.layout import NO_ROWS
from cflstat.data.io.r_file import read_r
from cflstat.data.io.request import USUAL_MISSING, Missing, Request
from cflstat.data.io.sheet import read_sheet
from cflstat.data.io.text import read_text
from cflstat.data.series import Kind, from_series, kind_of

type Codes = str | float | Sequence[str | float]

# Bounds that only a slip would pass.
_MAX_SKIP = 1_000_000
_MAX_HEADER_ROWS = 20
# The warning of numbers stored as text looks at this many rows. A fit checks them all.
_CHECKED_ROWS = 10_000


@dataclass(frozen=True)
class _Format:
    """A kind of file.

    `options` are those that apply to it, besides `missing`. It `declares_types` if it stores the
    type of each column, which then need not be inferred from the cells.
    """

    description: str
    reader: Callable[[Request], pd.DataFrame]
    options: tuple[str, ...]
    declares_types: bool = True


_TEXT = _Format(
    "delimited text",
    read_text,
    ("separator", "decimal", "skip", "header_rows", "encoding"),
    declares_types=False,
)
_SHEET = _Format("a workbook", read_sheet, ("table", "skip", "header_rows"), declares_types=False)
_PARQUET = _Format("a Parquet file", read_parquet, ())
_STATA = _Format("a Stata file", read_stata, ("labels", "encoding"))
_SPSS = _Format("an SPSS file", read_spss, ("labels", "encoding"))
_R = _Format("an R data file", read_r, ("table", "labels", "encoding"))
_FORMATS = {
    ".csv": _TEXT, ".tsv": _TEXT, ".tab": _TEXT, ".txt": _TEXT,
    ".parquet": _PARQUET,
    ".xlsx": _SHEET, ".xlsm": _SHEET, ".xls": _SHEET, ".ods": _SHEET,
    ".dta": _STATA,
    ".sav": _SPSS, ".zsav": _SPSS,
    ".rds": _R, ".rda": _R, ".rdata": _R,
}  # fmt: skip
# The options that apply only to some formats.
_DEFAULTS = {
    "labels": True,
    "table": None,
    "separator": None,
    "decimal": None,
    "skip": None,
    "header_rows": None,
    "encoding": None,
}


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
    """Read a CSV, TSV, Parquet, Excel, Stata, SPSS, RDS or RData file as a pandas table.

    Parameters
    ----------
    path : str or path-like
        The file. Its ending gives the format: .csv, .tsv, .tab or .txt (each also with .gz);
        .parquet; .xlsx, .xlsm, .xls or .ods; .dta; .sav or .zsav; .rds, .rda or .rdata.
    table : str, optional
        The sheet of a workbook or the data frame of an RData file, if it has several.
    separator : str, optional
        The character between the fields of a text file. By default it is detected.
    decimal : {".", ","}, optional
        The decimal mark of a text file, by default ".". If it is given, the other of the two may
        mark thousands.
    skip : int, optional
        The number of lines above the header of a text file or sheet. By default, blank lines and
        titles that fill a single cell are passed over.
    header_rows : int, optional
        The number of rows in that header. The first has the names, and the second their
        descriptions. By default one, or those of a Qualtrics export.
    encoding : str, optional
        Such as "latin-1" or "utf-16". By default UTF-8, or what the file declares.
    missing : str, number, list or dict, optional
        The values that mean missing, such as ``[-99, "refused"]``, or those by column, such as
        ``{"income": [999]}``. In a text file or sheet the default is NA, N/A, "." and their like.
        A list replaces that default in columns of text, and a dict adds to it.
    labels : bool, default True
        Whether a column of a Stata, SPSS or R file becomes a factor if its every value has a
        value label.

    Returns
    -------
    pandas.DataFrame
        The table, with the codes for missing values set to missing. Where the file has them, its
        ``attrs`` keep "value_labels", "variable_labels" and the counts of "missing_codes", each
        by column.

    Raises
    ------
    CflstatError
        If the file is damaged or could be read in two ways, or an option does not apply to its
        format. The message names the repair.

    Warns
    -----
    CflstatWarning
        If a row of totals or a column of lists is left out, or numbers are stored as text.

    Notes
    -----
    In a text file, codes with a leading zero, such as 007, stay text. A date that is not written
    as 2024-12-31 becomes a date only if its column can be read in just one way.

    Examples
    --------
    >>> import cflstat as cs
    >>> import tempfile
    >>> from pathlib import Path
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = Path(folder, "survey.csv")
    ...     _ = path.write_text("code;age;wage\\n007;31;12,5\\n012;-99;20,25\\n")
    ...     survey = cs.read(path, decimal=",", missing={"age": -99})
    >>> survey
      code   age   wage
    0  007    31  12.50
    1  012  <NA>  20.25
    """
    file_format = _format_of(path)
    name = repr(str(path))
    request = Request(
        path=as_path(path),
        table=table,
        separator=_checked_separator(separator),
        decimal=None if decimal is None else one_of("decimal", decimal, (".", ",")),
        skip=_checked_count("skip", skip, 0, _MAX_SKIP),
        header_rows=_checked_count("header_rows", header_rows, 1, _MAX_HEADER_ROWS),
        encoding=_checked_encoding(encoding),
        missing=Missing.of(missing, () if file_format.declares_types else USUAL_MISSING),
        labels=true_or_false("labels", labels),
    )
    for option, default in _DEFAULTS.items():
        if getattr(request, option) != default and option not in file_format.options:
            raise CflstatError(
                f"{arg(option)} does not apply to {file_format.description}. Leave it out."
            )
    try:
        frame = file_format.reader(request)
    except CflstatError as error:  # the readers' messages continue from the file's name
        raise CflstatError(f"{name} {error}") from None
    except Exception as error:  # each library fails in ways of its own
        raise CflstatError(
            f"{name} cannot be read as {file_format.description} ({_cause(error)}). It may be cut"
            " short, or be another kind of file under this ending."
        ) from error
    if frame.empty:
        raise CflstatError(f"{name} {NO_ROWS}")
    frame.columns = pd.Index([str(column) for column in frame.columns])
    if not file_format.declares_types:
        _warn_of_numbers_as_text(frame)
    return frame


def _format_of(path: PathLike) -> _Format:
    """The format of a file, which must exist and not be empty."""
    file = as_path(path)
    name = repr(str(path))
    if not file.is_file():
        problem = "is a folder" if file.is_dir() else "does not exist"
        raise CflstatError(f"{name} {problem}. Give the path of a data file.")
    # The ending is that of the path as given, since the target of a link may have none.
    ending = Path(str(path).lower().removesuffix(".gz")).suffix
    if ending not in _FORMATS:
        raise CflstatError(f"The kind of {name} is unknown. It must end in {', '.join(_FORMATS)}.")
    if not file.stat().st_size:
        raise CflstatError(f"{name} is empty. Save or copy it again.")
    return _FORMATS[ending]


def _cause(error: Exception) -> str:
    """The start of a library's message, or else the name of its class."""
    first_line = " ".join(str(error).partition("\n")[0].split()).strip(" .")
    return f"{first_line:.120}" or type(error).__name__


def _checked_count(option: str, value: object, low: int, high: int) -> int | None:
    return None if value is None else whole_number(option, value, low, high)


def _checked_separator(separator: object) -> str | None:
    if separator is None:
        return None
    if separator in ("\\t", "tab"):  # as a shell hands it over
        return "\t"
    # A tab, or any printable ASCII character but the quote.
    if isinstance(separator, str) and re.fullmatch(r"[\t !#-~]", separator):
        return separator
    raise CflstatError(f"{arg('separator')} must be one character, such as ';', not {separator!r}.")


def _checked_encoding(encoding: object) -> str | None:
    if encoding is None:
        return None
    try:
        "".encode(str(encoding))  # unlike a lookup, this refuses codecs that are not for text
    except LookupError:
        raise CflstatError(
            f"{arg('encoding', encoding)} is not known. Try 'latin-1' or 'utf-16'."
        ) from None
    return codecs.lookup(str(encoding)).name.replace("iso8859", "iso-8859")  # as iconv spells it


def _warn_of_numbers_as_text(frame: pd.DataFrame) -> None:
    for name, series in frame.head(_CHECKED_ROWS).items():
        if kind_of(series) is Kind.TEXT:
            problem = numbers_as_text(from_series(str(name), series), allow_codes=True)
            if problem:
                warnings.warn(problem, CflstatWarning, stacklevel=3)
