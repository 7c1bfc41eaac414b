"""A sample with its covariates as a learner's inputs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cflstat.data.sample import Sample
from cflstat.learn.features import Encoder, Features
from cflstat.learn.sparse.basis import Basis, build_basis, inputs_of, shape_values

_CHUNK = 8_192


@dataclass(frozen=True, eq=False)
class EncodedSample:
    """Each part is made on first use, and none looks at an outcome.

    `given_encoder` codes these rows as those of a larger sample are coded.
    """

    sample: Sample
    given_encoder: Encoder | None = None

    @cached_property
    def encoder(self) -> Encoder:
        if self.given_encoder is not None:
            return self.given_encoder
        return Encoder.fit(self.sample.covariates, self.sample.terms)

    @cached_property
    def features(self) -> Features:
        return self.encoder.transform(self.sample.covariates)

    @cached_property
    def basis(self) -> Basis:
        return build_basis(self.features)

    @property
    def dictionary(self) -> BasisTerms:
        return BasisTerms(self.basis, self.features)


@dataclass(frozen=True, eq=False)
class BasisTerms:
    """A basis on a sample's rows, as the `Dictionary` of `infer.heterogeneity`."""

    basis: Basis
    features: Features

    @property
    def prior(self) -> np.ndarray:
        return self.basis.prior

    @property
    def slopes(self) -> np.ndarray:
        return self.basis.slopes

    @property
    def rows_at_once(self) -> int:
        return self.basis.affordable_rows(_CHUNK) // 2  # the shapes, and their squares

    def shapes(self, rows: np.ndarray) -> np.ndarray:
        return shape_values(self.basis.shapes, inputs_of(self.features.take(rows)))

    def sums(self, shapes: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return self.basis.sums(shapes, weights)
