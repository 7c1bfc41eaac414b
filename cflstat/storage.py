"""A fit on disk: a zip of one JSON tree and raw arrays. Reading one runs no code."""

import json
import os
import shutil
import uuid
import zipfile
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cflstat import records
from cflstat.data.column import Column
from cflstat.data.formula import Formula
from cflstat.data.sample import RowAccount, Sample, Study
from cflstat.errors import CflstatError
from cflstat.infer.comparisons import Layout
from cflstat.infer.covariance import Joint
from cflstat.infer.scores import PanelScores, Partialled, Scores
from cflstat.learn.features import Covariate, Encoder, NumberCoding
from cflstat.learn.model import Grouping, Information
from cflstat.learn.network import Network
from cflstat.learn.partition import Partition
from cflstat.learn.predictors import EffectPredictor, NetworkPredictor
from cflstat.learn.task import Options
from cflstat.records import Contents
from cflstat.results import HypothesisTest, Rules

FORMAT_VERSION = 1
_MANIFEST = "fit.json"
# Renaming one of these classes or their fields changes the format, and needs a migration.
_RECORDS: dict[str, Any] = {
    record.__name__: record
    for record in (
        Contents, records.Settings, records.Model, records.Description, records.Findings,
        records.Rows, Formula, Study, Options, RowAccount, Sample, Column, Encoder, Covariate,
        NumberCoding, Grouping, Partition, NetworkPredictor, EffectPredictor, Network, Information,
        Layout, Joint, Scores, PanelScores, Partialled, HypothesisTest, Rules,
    )
}  # fmt: skip


def write(contents: Contents, path: str | os.PathLike[str], data: bool, model: bool) -> None:
    """The new file replaces the old only once it is whole."""
    settings = contents.settings
    if model and "learner" in settings.custom:
        raise CflstatError(
            "A scikit-learn learner cannot be saved without pickle, which would let a file run"
            " code. Pass include_model=False to save every result but predict(), or refit"
            " without learner=."
        )
    partitioner = "kmeans" if "partitioner" in settings.custom else settings.options.partitioner
    options = replace(settings.options, learner=None, partitioner=partitioner)
    contents = replace(
        contents,
        settings=replace(settings, options=options),
        model=contents.model if model else None,
        rows=contents.rows if data else None,
    )
    arrays: list[np.ndarray] = []
    manifest = {
        "format": "cflstat fit",
        "version": FORMAT_VERSION,
        "fit": _encode(contents, arrays),
    }

    target = Path(path).expanduser().resolve()
    draft = target.parent / f".{uuid.uuid4().hex}.cflstat-draft"
    try:
        with draft.open("xb") as file:
            if target.is_file():
                shutil.copymode(target, draft)
            with zipfile.ZipFile(file, "w") as archive:
                archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest))
                for at, array in enumerate(arrays):
                    archive.writestr(zipfile.ZipInfo(f"arrays/{at}"), array.tobytes())
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        raise CflstatError(
            f"Cannot save to {str(path)!r}: {error.strerror or error}. Choose a file name in a"
            " folder that exists and has room."
        ) from error
    finally:
        if draft.exists():
            draft.unlink()


def read(path: str | os.PathLike[str]) -> Contents:
    try:
        with zipfile.ZipFile(Path(path).expanduser()) as archive:
            _check_expansion(archive, Path(path).expanduser())
            manifest = json.loads(archive.read(_MANIFEST))
            if manifest["version"] > FORMAT_VERSION:
                raise CflstatError(
                    f"{str(path)!r} was saved by a newer cflstat (format {manifest['version']};"
                    f" this one reads up to {FORMAT_VERSION}). Upgrade cflstat to open it."
                )
            contents = _decode(manifest["fit"], archive)
            if not isinstance(contents, Contents):
                raise TypeError("the archive holds something else")
            return contents
    except CflstatError:
        raise
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise CflstatError(
            f"Cannot open {str(path)!r}: {error.strerror}. Check the path."
        ) from error
    except Exception as error:  # damage can surface as nearly any error of zipfile, json or numpy
        raise damaged(path) from error


def damaged(path: str | os.PathLike[str]) -> CflstatError:
    return CflstatError(
        f"{str(path)!r} is damaged or is not a cflstat fit. Restore a copy, or save the fit again."
    )


def _check_expansion(archive: zipfile.ZipFile, path: Path) -> None:
    if sum(entry.file_size for entry in archive.infolist()) > 200 * path.stat().st_size:
        raise ValueError("the archive expands far beyond its size")


def _encode(value: Any, arrays: list[np.ndarray]) -> Any:
    def encode(item: Any) -> Any:
        return _encode(item, arrays)

    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list):
        return [encode(item) for item in value]
    if isinstance(value, tuple):
        return {"tuple": [encode(item) for item in value]}
    if isinstance(value, dict):
        return {"dict": {key: encode(item) for key, item in value.items()}}
    if isinstance(value, np.ndarray):
        arrays.append(value)
        return {"array": [len(arrays) - 1, value.dtype.str, value.shape]}
    if isinstance(value, pd.DataFrame):
        return {"frame": [[name, encode(_plain(column))] for name, column in value.items()]}
    if isinstance(value, pd.Index):
        levels = [value.get_level_values(at) for at in range(value.nlevels)]
        return {
            "index": [[_scalar(one.name), str(one.dtype), encode(_plain(one))] for one in levels]
        }
    saved = {field.name: encode(getattr(value, field.name)) for field in fields(value)}
    return {"record": [type(value).__name__, saved]}


def _decode(tree: Any, archive: zipfile.ZipFile) -> Any:
    def decode(item: Any) -> Any:
        return _decode(item, archive)

    match tree:
        case list():
            return [decode(item) for item in tree]
        case {"tuple": items}:
            return tuple(decode(items))
        case {"dict": items}:
            return {key: decode(item) for key, item in items.items()}
        case {"array": [at, dtype, shape]}:  # frombuffer refuses arrays of Python objects
            return np.frombuffer(archive.read(f"arrays/{at}"), dtype).reshape(shape).copy()
        case {"frame": columns}:
            return pd.DataFrame({name: decode(values) for name, values in columns})
        case {"index": levels}:
            parts = [
                pd.Index(decode(values), name=name).astype(kind) for name, kind, values in levels
            ]
            return parts[0] if len(parts) == 1 else pd.MultiIndex.from_arrays(parts)
        case {"record": [name, saved]}:
            return _RECORDS[name](**{field: decode(item) for field, item in saved.items()})
        case dict():
            raise ValueError("unknown kind of value")
    return tree


def _plain(column: pd.Series | pd.Index) -> np.ndarray | list[Any]:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind != "O":
        return column.to_numpy()
    return [_scalar(value) for value in column]


def _scalar(value: Any) -> Any:
    if isinstance(value, str | int | float | np.number):
        return value
    return None if pd.isna(value) is True else str(value)
