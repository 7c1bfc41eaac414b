"""Saving and opening fits, and the states that R objects hold of fits and matches."""

import io
from dataclasses import replace
from typing import IO, Any, cast

from cflstat._base.errors import CflstatError
from cflstat._base.files import PathLike, as_path, replacing
from cflstat._base.spelling import arg
from cflstat.macrostates.records import FitRecord
from cflstat.matching.record import MatchRecord
from cflstat.saving import archive, migrations, privacy
from cflstat.saving.archive import Archive, Tree
from cflstat.saving.schema.fit import read_fit, write_fit
from cflstat.saving.schema.match import read_match, write_match


def storable(record: FitRecord, data: bool, model: bool) -> FitRecord:
    """What a file holds of a fit: none of the user's objects, and its rows or model if asked."""
    settings = record.settings
    if model and "learner" in settings.custom:
        raise CflstatError(
            "A learner of your own cannot be saved without pickle, which would let a file run"
            f" code. Pass {arg('include_model', False)} to save every result but predict(), or"
            f" refit without {arg('learner')}."
        )
    partitioner = "kmeans" if "partitioner" in settings.custom else settings.options.partitioner
    options = replace(settings.options, learner=None, partitioner=partitioner)
    settings = replace(settings, options=options)
    if not data:
        record = privacy.without_persons(record)
        settings = replace(settings, formula=privacy.saved_formula(settings.formula, model))
    return replace(record, settings=settings, model=record.model if model else None)


def write(record: FitRecord, path: PathLike) -> None:
    """Save a `storable` fit. Any file at `path` stays whole until the new one is complete."""
    with replacing(path) as file:
        archive.write({"fit": write_fit(record)}, file)


def read(path: PathLike) -> FitRecord:
    try:
        with as_path(path).open("rb") as file, archive.opened(file, repr(str(path))) as saved:
            return read_fit(_current_tree(saved)["fit"])
    except OSError as error:
        raise CflstatError(
            f"Cannot open {str(path)!r}: {error.strerror}. Check the path."
        ) from error


def dumps(record: FitRecord | MatchRecord) -> bytearray:
    """The bytes of a `storable` fit, or of a match without its table."""
    if isinstance(record, FitRecord):
        tree = {"fit": write_fit(record)}
    else:
        tree = {"match": write_match(record)}
    sink = _Sink()
    archive.write(tree, cast(IO[bytes], sink))
    return sink.content


def loads_fit(state: bytes) -> FitRecord:
    with archive.opened(io.BytesIO(state), "This fit") as saved:
        return read_fit(_current_tree(saved)["fit"])


def loads_match(state: bytes) -> MatchRecord:
    with archive.opened(io.BytesIO(state), "This match") as saved:
        return read_match(_current_tree(saved)["match"])


def _current_tree(saved: Archive) -> Tree:
    if saved.version == 1:
        return migrations.from_format_1(saved)
    return saved.tree()


class _Sink(io.RawIOBase):
    """Unlike BytesIO, it gives up its content without a copy, which for R can be gigabytes."""

    def __init__(self) -> None:
        self.content = bytearray()

    def write(self, data: Any) -> int:
        self.content += data
        return len(data)
