"""Cross-fitting the models of outcomes and of assignment. Importing this loads torch."""

from dataclasses import dataclass

import numpy as np

from cflstat._base.folds import SCORE_FOLDS, folds_with_every_arm
from cflstat._base.runtime import stream
from cflstat.data.sample import Sample
from cflstat.designs.encoded import EncodedSample
from cflstat.learn.features import Encoder, Features
from cflstat.learn.nuisance import CrossFitter, Nuisance, Predictions, stratum_levels
from cflstat.learn.sparse.basis import build_basis

# In a small sample the choice of folds alone moves an estimate. So the cross-fitting is repeated,
# as often as keeps its cost within that of so many rows.
_REPEATED_ROWS = 1_500
_MOST_REPEATS = 3


@dataclass(frozen=True, eq=False)
class AdjustmentModels:
    """The models of one repeat, with the encoder of their inputs."""

    encoder: Encoder
    models: Nuisance

    def predict(
        self, sample: Sample, features: Features, fold: np.ndarray, propensity: np.ndarray
    ) -> Predictions:
        """For further rows, whose covariates are coded in `features`."""
        if sample.strata is not None:
            features = self.encoder.transform(sample.adjusters)
        return self.models.predict(features, fold, propensity)


def cross_fit(
    encoded: EncodedSample,
    variables: np.ndarray,
    propensity: np.ndarray,
    *,
    known: bool,
    seed: int,
    device: str,
) -> tuple[Predictions, AdjustmentModels]:
    """Predict each row's `variables` in every arm from models fitted to the other folds.

    That is the cross-fitting of Chernozhukov et al. (2018). Unless `propensity` is `known`, it is
    estimated too, with the given one as an offset. Predictions are averaged over the repeats.
    """
    sample, rng = encoded.sample, stream(seed, "scores")
    if sample.adjusters is sample.covariates:
        encoder, features, basis = encoded.encoder, encoded.features, encoded.basis
    else:
        encoder = Encoder.fit(sample.adjusters, sample.terms)
        features = encoder.transform(sample.adjusters)
        basis = build_basis(features)
    arm, repeats = sample.assigned, []
    for _ in range(np.clip(_REPEATED_ROWS // len(sample), 1, _MOST_REPEATS)):
        fold = folds_with_every_arm(sample.units, arm, SCORE_FOLDS, rng)
        fitter = CrossFitter(features, basis, arm, sample.weights, fold, rng, device)
        models = fitter.fit(variables, propensity, known)
        predictions = models.predict(features, fold, propensity)
        if len(sample.adjusters) > len(sample.covariates):
            for values, means in zip(variables, predictions.means, strict=True):
                residual = values - means[np.arange(len(arm)), arm]
                means += stratum_levels(residual, sample.stratum, sample.weights, fold)[:, None]
        repeats.append(predictions)
    if len(repeats) > 1:
        predictions = Predictions(*(np.mean(part, axis=0) for part in zip(*repeats, strict=True)))
    return predictions, AdjustmentModels(encoder, models)
