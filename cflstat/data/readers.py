"""read(): a data file as a pandas table. Each format is parsed by one library call."""

import glob
import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cflstat.data.labelled import R_CLASSES, with_value_labels
from cflstat.data.table import from_series, numbers_as_text
from cflstat.errors import CflstatError, CflstatWarning, listing, one_of, whole_number
from cflstat.files import PathLike, as_path

MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", ".")
_UNNAMED = re.compile(r"column\d+|Unnamed: \d+")


@dataclass(frozen=True)
class _Request:
    path: Path
    table: str | None
    separator: str | None
    decimal: str
    skip: int | None
    encoding: str | None
    missing: list[str]
    labels: bool


def read(
    path: PathLike,
    *,
    table: str | None = None,
    separator: str | None = None,
    decimal: str = ".",
    skip: int | None = None,
    encoding: str | None = None,
    missing: str | Sequence[str] = MISSING,
    labels: bool = True,
) -> pd.DataFrame:
    """Read a CSV, TSV, Parquet, Excel, Stata, SPSS, RDS or RData file, known by its ending.

    Args:
        table: The sheet of a workbook or the object of an RData file, if it has several.
        separator: Between the fields of a text file. By default it is detected.
        decimal: "." or ",", in a text file.
        skip: Lines above the header of a text file or sheet.
        encoding: Such as "latin-1" or "utf-16". By default UTF-8, or what the file declares.
        missing: The cells of a text file or sheet that mean a missing value.
        labels: Whether a column whose every value has a value label becomes a factor.

    Missing codes become missing. `attrs` keeps "value_labels", "variable_labels" and the counts
    of "missing_codes", each by column.
    """
    file, name = as_path(path), repr(str(path))
    ending = Path(str(path).lower().removesuffix(".gz")).suffix
    if not file.is_file():
        found = "is a folder" if file.is_dir() else "does not exist"
        raise CflstatError(f"{name} {found}. Give the path of a data file.")
    if ending not in _READERS:
        raise CflstatError(f"The kind of {name} is unknown. It must end in {', '.join(_READERS)}.")
    if not file.stat().st_size:
        raise CflstatError(f"{name} is empty. Save or copy it again.")
    request = _Request(
        file,
        table,
        separator,
        one_of("decimal", decimal, (".", ",")),
        None if skip is None else whole_number("skip", skip, 0, 1_000_000),
        encoding,
        [str(code) for code in np.ravel(missing)],
        labels,
    )
    kind, reader = _READERS[ending]
    try:
        frame = reader(request)
    except CflstatError as error:
        raise CflstatError(f"{name} {error}") from None
    except Exception as error:  # each library fails in ways of its own
        cause = re.sub(r"\s+", " ", str(error).partition("\n")[0]).strip(" .")[:120]
        raise CflstatError(
            f"{name} cannot be read as {kind} ({cause or type(error).__name__}). It may be cut"
            " short, or be another kind of file under this ending."
        ) from error
    if frame.empty:
        raise CflstatError(f"{name} has no rows of data. Check that it was saved whole.")
    frame.columns = pd.Index([str(column) for column in frame.columns])
    if reader in (_text, _excel):
        _warn_of_numbers_as_text(frame)
    return frame


def _text(request: _Request) -> pd.DataFrame:
    import duckdb

    given = {"sep": request.separator, "skiprows": request.skip, "encoding": request.encoding}
    settings: dict[str, Any] = {"autoinstall_known_extensions": False, "temp_directory": ""}
    try:
        with duckdb.connect(config=settings) as connection:
            rows = connection.read_csv(
                glob.escape(str(request.path)),
                header=True,
                decimal=request.decimal,
                na_values=["", *request.missing],
                sample_size=-1,
                comment="",
                hive_partitioning=False,
                # Any other order of day and month would be a guess.
                date_format="%Y-%m-%d",
                timestamp_format="%Y-%m-%d %H:%M:%S",
                auto_type_candidates=["BIGINT", "DOUBLE", "DATE", "TIMESTAMP", "VARCHAR"],
                **{option: value for option, value in given.items() if value is not None},  # type: ignore[arg-type]
            )
            frame = rows.df()
    except duckdb.Error as error:
        if "unicode" in str(error).lower() or "encod" in str(error).lower().partition("\n")[0]:
            raise CflstatError(
                f"is not {request.encoding or 'UTF-8'} text. Give encoding='latin-1' or"
                " encoding='utf-16', or check that it is not another kind of file."
            ) from error
        frame = pd.DataFrame()
    if frame.shape[1] < 2:
        raise CflstatError(
            "does not split into two or more columns: its rows have unequal numbers of fields, or"
            " an unusual separator. It may be cut short, mix line endings, or have notes or lines"
            " of spaces. Remove those lines, or give separator=."
        )
    return _tidied(frame)


def _excel(request: _Request) -> pd.DataFrame:
    with pd.ExcelFile(request.path, engine="calamine") as book:
        frame = pd.read_excel(
            book,
            _chosen(request.table, book.sheet_names, "sheet"),
            skiprows=request.skip,
            na_values=["", *request.missing],
            keep_default_na=False,
            dtype=object,  # or pandas would turn text codes such as 007 into numbers
        )
    return _tidied(frame.infer_objects())


def _tidied(frame: pd.DataFrame) -> pd.DataFrame:
    """Without the empty rows, empty columns and padding that spreadsheets add."""
    frame = frame.rename(columns=lambda name: str(name).strip()).dropna(how="all")
    unnamed = np.array([bool(_UNNAMED.fullmatch(name)) for name in frame.columns], bool)
    numeric = pd.to_numeric(
        pd.Series(frame.columns.str.partition("_").get_level_values(0)), "coerce"
    )
    used = ~unnamed | frame.notna().any().to_numpy()
    if (unnamed & used).sum() > max(used.sum() / 2, 1) or (len(frame) and numeric.notna().all()):
        raise CflstatError(
            f"does not begin with the columns' names, but with {frame.columns[0]!r:.60}. If a title"
            " stands above the header, give the number of lines above it as skip=."
        )
    frame = frame.loc[:, used].reset_index(drop=True)
    for at, (_, column) in enumerate(frame.items()):
        if pd.api.types.infer_dtype(column) == "string":
            frame.isetitem(at, column.str.strip())
    return frame


def _warn_of_numbers_as_text(frame: pd.DataFrame) -> None:
    for name, series in frame.items():
        if pd.api.types.is_string_dtype(series.dtype):
            problem = numbers_as_text(from_series(str(name), series.head(10_000)), codes=True)
            if problem:
                warnings.warn(problem, CflstatWarning, stacklevel=3)


def _stata(request: _Request) -> pd.DataFrame:
    import pyreadstat

    found = pyreadstat.read_dta(request.path, user_missing=True, encoding=request.encoding)
    return with_value_labels(*found, request.labels)


def _spss(request: _Request) -> pd.DataFrame:
    import pyreadstat

    found = pyreadstat.read_sav(request.path, user_missing=True, encoding=request.encoding)
    return with_value_labels(*found, request.labels)


def _r(request: _Request) -> pd.DataFrame:
    import rdata

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of R classes whose plain values serve as well
        found = rdata.read_rds(
            request.path,
            constructor_dict={**rdata.conversion.DEFAULT_CLASS_MAP, **R_CLASSES[request.labels]},
            default_encoding=request.encoding or "utf-8",
        )
    objects = found if isinstance(found, dict) else {"its object": found}
    tables = {str(name): one for name, one in objects.items() if isinstance(one, pd.DataFrame)}
    return tables[_chosen(request.table, list(tables), "data frame")].reset_index(drop=True)


def _chosen(wanted: str | None, names: Sequence[Any], kind: str) -> str:
    if wanted in names or (wanted is None and len(names) == 1):
        return wanted or names[0]
    if not names:
        raise CflstatError(f"holds no {kind}. Save one in it.")
    raise CflstatError(f"holds the {kind}s {listing(names)}. Name one with table=.")


_READERS: dict[str, tuple[str, Callable[[_Request], pd.DataFrame]]] = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".txt"), ("delimited text", _text)),
    ".parquet": ("a Parquet file", lambda request: pd.read_parquet(request.path)),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), ("a workbook", _excel)),
    ".dta": ("a Stata file", _stata),
    **dict.fromkeys((".sav", ".zsav"), ("an SPSS file", _spss)),
    **dict.fromkeys((".rds", ".rda", ".rdata"), ("an R data file", _r)),
}
