"""What of a fit is saved."""

import io
from dataclasses import replace
from typing import IO, Any, cast

from cflstat._base.errors import CflstatError
from cflstat._base.files import PathLike, as_path, replacing
from cflstat._base.notes import Note
from cflstat._base.reasons import Cause, Reason
from cflstat._base.spelling import arg
from cflstat.data.account import RowAccount
from cflstat.data.column import Column
from cflstat.data.formula.model import Formula
from cflstat.data.sample import Sample
from cflstat.data.study import Study
from cflstat.designs.instrument import InstrumentScores
from cflstat.designs.panel import PanelScores
from cflstat.infer.covariance import VcovEstimate
from cflstat.infer.hypotheses import Statistic
from cflstat.infer.layout import Layout
from cflstat.infer.population import GroupEffects
from cflstat.infer.scores import AipwScores, Residuals
from cflstat.learn.features import Covariate, Encoder, NumberCoding
from cflstat.learn.model import Grouping, Information
from cflstat.learn.networks.network import Network
from cflstat.learn.partition import Partition
from cflstat.learn.predictors import EffectPredictor, NetworkPredictor
from cflstat.learn.task import Options
from cflstat.macrostates import records
from cflstat.macrostates.records import FitRecord
from cflstat.saving import archive, privacy

# Renaming one of these classes or their fields changes the format, and needs a migration.
RECORDS = (
    records.Settings, records.Model, records.Description, records.Findings, records.Rows, Formula,
    Study, Options, RowAccount, Sample, Column, Encoder, Covariate, NumberCoding, Grouping,
    Partition, NetworkPredictor, EffectPredictor, Network, Information, Layout, VcovEstimate,
    AipwScores, InstrumentScores, PanelScores, Residuals, Statistic, records.RuleTable,
    GroupEffects, Reason, Cause, *Note.__subclasses__(),
)  # fmt: skip


def storable(record: FitRecord, data: bool, model: bool) -> FitRecord:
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


class _Sink(io.RawIOBase):
    """Unlike BytesIO, it gives up its content without a copy, which for R can be gigabytes."""

    def __init__(self) -> None:
        self.content = bytearray()

    def write(self, data: Any) -> int:
        self.content += data
        return len(data)


def dumps(record: object) -> bytearray:
    archive.dump(record, cast(IO[bytes], sink := _Sink()))
    return sink.content


def write(record: FitRecord, path: PathLike) -> None:
    with replacing(path) as file:
        archive.dump(record, file)


def read(path: PathLike) -> FitRecord:
    try:
        with as_path(path).open("rb") as file:
            return archive.load(file, repr(str(path)), FitRecord, RECORDS, {})
    except OSError as error:
        raise CflstatError(
            f"Cannot open {str(path)!r}: {error.strerror}. Check the path."
        ) from error
