"""A fit under resampling, other seeds and other numbers of macrostates."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from cflstat._base.errors import CflstatError, one_of, whole_number
from cflstat._base.limits import MAX_DRAWS, MAX_K
from cflstat._base.runtime import one_thread, stream
from cflstat._base.spelling import arg
from cflstat.api.fit.structure import StructureQuestions
from cflstat.api.fit.treatment import TreatmentQuestions
from cflstat.infer.bootstrap import METHODS, bootstrap
from cflstat.infer.composition import group_shares, profile_means
from cflstat.infer.covariance import Joint, Linearised
from cflstat.infer.diagnostics import numeric_parts
from cflstat.report.results import Bootstrap, Stability, Sweep


class Resampling(TreatmentQuestions, StructureQuestions):
    def bootstrap(
        self,
        draws: int = 999,
        *,
        of: str | None = None,
        method: str = "multiplier",
        level: float = 0.95,
    ) -> Bootstrap:
        """Pointwise and simultaneous intervals, by resampling scores.

        `of` is "effects" (the default with a treatment), "contrasts", "shares" or "profile".
        `method` is "multiplier", "rows" or "clusters".
        """
        contents, states = self._contents, range(1, self.k + 1)
        draws = whole_number("draws", draws, 20, MAX_DRAWS)
        clustered = contents.description.clusters is not None
        if one_of("method", method, METHODS) == ("rows" if clustered else "clusters"):
            raise CflstatError(
                f"{arg('method', method)} does not match a fit"
                f" {'with' if clustered else 'without'} {arg('cluster')}. Use"
                f" {'clusters' if clustered else 'rows'!r} or 'multiplier'."
            )
        of = of or ("shares" if contents.findings is None else "effects")
        title = one_of("of", of, ("effects", "contrasts", "shares", "profile")).capitalize()
        estimates: Joint | Linearised
        if of in ("effects", "contrasts"):
            title = self._titled(f"{title} of macrostates")
            labels = self._findings.layout.macrostates()
            estimates = self._findings.joint if method == "multiplier" else self._trial.effects()
            if of == "contrasts":
                matrix, labels = self._pairs()
                estimates = estimates.combine(matrix)
        elif of == "shares":
            labels = pd.DataFrame(
                {"term": [f"macrostate {s}" for s in states], "macrostate": states}
            )
            title = "Shares of the rows, as in the profile"
            estimates = group_shares(self._rows.sample, self._groups)
        else:
            sample = self._rows.sample
            measures, covariates = sample.measures(), numeric_parts(sample.covariates)
            names = [column.name for column in (*measures, *covariates)]
            cells = [(f"{name} in macrostate {s}", s, name) for name in names for s in states]
            labels = pd.DataFrame(cells, columns=["term", "macrostate", "variable"])
            estimates = profile_means(sample, measures, covariates, self._groups)
        title += ", with bootstrap intervals"
        rng = stream(contents.settings.seed, "bootstrap")
        with one_thread():
            return bootstrap(estimates, labels, title, method, draws, level, rng)

    def stability(self, refits: int = 10, *, progress: bool | None = None) -> Stability:
        """How far each macrostate moves under resampled rows, other seeds and another k."""
        refits, sample = whole_number("refits", refits, 1, 10_000), self._rows.sample
        from cflstat.macrostates.stability import measure_stability

        return measure_stability(sample, self._relearning, self._codes, refits, progress)

    def sweep(self, k: Sequence[int] | None = None, *, progress: bool | None = None) -> Sweep:
        """The macrostates for each of several `k`: by default from 1 to two more than the fit's."""
        wanted = range(1, min(max(self.k + 2, 5), MAX_K) + 1) if k is None else np.ravel(k).tolist()
        sizes = sorted({whole_number("Each k", one, 1, MAX_K) for one in wanted or [None]})
        sample = self._rows.sample
        from cflstat.macrostates.stability import sweep_k

        return sweep_k(sample, self._relearning_k, self._codes, sizes, progress, self._per_row)
