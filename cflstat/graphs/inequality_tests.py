"""Finite-sample tests of an inequality.

Both are our own: Chicharro and Nguyen (2024) give no test, and plug-in estimates of information
are biased towards violation. `benchmarks/refutation.py` measures their size and power.
"""

from functools import cache

import numpy as np
from scipy import special

from cflstat.graphs.inequality import entropy_coefficients
from cflstat.graphs.information import Counts, dual_losses
from cflstat.report.graph_facts import Formula, Group, Information

# Each occupied cell of a unique-information term costs one convex program.
MOST_UNIQUE_CELLS = 256
# Added to each count, so that no probability is 0 (Krichevsky and Trofimov 1981).
_PSEUDO_COUNT = 0.5


class LeaveOneOutTest:
    """A one-sided z test of T <= 0, where T is the right side less the left, in nats.

    Write T = sum_k c_k H(Y_k | S_k). With N the counts and K the levels of Y_k, each row has a loss
    for each term:

        c_k > 0:   -log[N(y, s) / N(s)]                            plug-in, biased low
        c_k < 0:   -log[(N(y, s) - 1 + 1/2) / (N(s) - 1 + K/2)]    leave-one-out, biased high

    A unique information is H(Y | D, E) - M, where M's loss is that of `dual_losses`, fitted without
    the row. A row's score is its sum of c_k times its losses, so E[score] <= T at every n. Then

        z = (mean score - log(n) / (2 n)) / max(standard error, 1 / n).

    The term in log(n) guards against skewed scores, and was chosen by simulation. The floor of
    1 / n keeps z finite when all scores are equal.
    """

    def __init__(self, counts: Counts) -> None:
        self._counts = counts
        self._dual_losses = cache(self._leave_one_out_dual_losses)

    def __call__(self, formula: Formula) -> tuple[float, float]:
        """z, and its p-value."""
        mass = self._counts.mass
        n = mass.sum()
        scores = self._scores(formula)
        mean = np.average(scores, weights=mass)
        std_error = np.sqrt(np.average((scores - mean) ** 2, weights=mass) / (n - 1))
        z = (mean - np.log(n) / (2 * n)) / max(std_error, 1 / n)
        return float(z), float(special.ndtr(-z))

    def _scores(self, formula: Formula) -> np.ndarray:
        coefficients = entropy_coefficients(formula)
        scores = np.zeros(len(self._counts.mass))
        for term, overlap in zip(formula.terms, formula.overlaps, strict=True):
            if term.without:
                # D and E together are the given nodes, so H(Y | D, E) merges with the left side.
                key = (term.target, formula.bound.given)
                coefficients[key] = coefficients.get(key, 0) + 1 / overlap
                scores -= self._dual_losses(term) / overlap
        for (of, given), coefficient in coefficients.items():
            scores += coefficient * self._log_losses(of, given, leave_one_out=coefficient < 0)
        return scores

    def _log_losses(self, of: Group, given: Group, *, leave_one_out: bool) -> np.ndarray:
        """Each row's -log p(of | given)."""
        in_cell = self._counts.margin(of + given)
        in_stratum = self._counts.margin(given)
        if leave_one_out:
            in_cell = in_cell - 1 + _PSEUDO_COUNT
            in_stratum = in_stratum - 1 + _PSEUDO_COUNT * self._counts.possible_cells(of)
        return np.log(in_stratum / in_cell)

    def _leave_one_out_dual_losses(self, term: Information) -> np.ndarray:
        """Each row's dual loss, fitted to the other rows of its stratum of E."""
        axes = (term.given, term.target, term.source, term.without)
        strata = self._counts.table(*axes)
        # Spread out, so that no cell of the (Y, X) or (Y, D) margin gains over the pseudo-count.
        smoothing = _PSEUDO_COUNT / max(strata.shape[2:])
        losses = np.zeros(strata.shape)
        for e, y, x, d in np.argwhere(strata):
            other_rows = strata[e] + smoothing
            other_rows[y, x, d] -= 1
            losses[e, y, x, d] = dual_losses(other_rows)[y, x, d]
        return losses[tuple(self._counts.cells(names) for names in axes)]


class SplitLikelihoodTest:
    """A test that is valid at every n, for inequalities without a target.

    The graph implies P(v | z) <= prod_i P(v_i | z)^(1 / d_i) (Finner 1992). The rows are split at
    random. One half gives a smoothed estimate q(v | z), and the other, whose own frequencies are f,
    gives the e-value

        e = product over its rows of  q(v | z) / prod_i f(v_i | z)^(1 / d_i).

    The halves are swapped, the two e-values averaged, and p = min(1, 1 / e), as in universal
    inference (Wasserman, Ramdas and Balakrishnan 2020).
    """

    def __init__(self, counts: Counts, rng: np.random.Generator) -> None:
        first_mass = rng.binomial(counts.mass.astype(np.int64), 1 / 2).astype(float)
        self._first = Counts(counts.codes, counts.levels, first_mass)
        self._second = Counts(counts.codes, counts.levels, counts.mass - first_mass)

    def __call__(self, formula: Formula) -> tuple[float, float]:
        """The logarithm of the e-value, and its p-value."""
        log_e_values = [
            _log_e_value(formula, training=self._first, held_out=self._second),
            _log_e_value(formula, training=self._second, held_out=self._first),
        ]
        log_mean = float(special.logsumexp(log_e_values) - np.log(2))
        return log_mean, float(np.exp(-max(log_mean, 0)))


def _log_e_value(formula: Formula, training: Counts, held_out: Counts) -> float:
    v, z = formula.bound.target, formula.bound.given
    in_cell = training.margin(v + z) + _PSEUDO_COUNT
    in_stratum = training.margin(z) + _PSEUDO_COUNT * training.possible_cells(v)
    log_ratio = held_out.mass @ np.log(in_cell / in_stratum)
    stratum_sizes = np.maximum(held_out.margin(z), 1)  # a stratum may lie wholly in the other half
    for term, overlap in zip(formula.terms, formula.overlaps, strict=True):
        frequencies = held_out.margin(term.target + z) / stratum_sizes
        log_ratio -= special.xlogy(held_out.mass, frequencies).sum() / overlap
    return log_ratio
