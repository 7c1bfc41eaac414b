"""Forward selection of the few terms of a basis that predict a variable."""

from functools import cache

import numpy as np

from cflstat.learn.sparse.basis import STEPS, Basis, Kind, shape_values, term_values

# Added to a Gram matrix's diagonal, so that collinear terms can be solved for.
JITTER = 1e-6
# A term enters if its z^2 exceeds this times -log(prior). A little under the usual 2, it lets in
# more noise, but also weaker real terms, whose omission would be a bias.
_THRESHOLD_FACTOR = 1.8
# Each round screens the whole basis, which is most of the cost.
_ROUNDS = 5
# Terms that pass a round's screen. The cost of choosing among them is quadratic in this.
_SHORTLIST = 80
# Bounds on the model's size: for time, and for rows to estimate each slope.
_MOST_TERMS = 80
_FEWEST_ROWS_A_TERM = 15
# A round adds at most 4 + 2 * (terms so far), so that steps are moved before others patch them.
_FIRST_ROUND_TERMS = 4
_GROWTH = 2
# A second pass lets each step respond to the moves of the others.
_STEP_PASSES = 2
# A term is collinear with those before it if under this share of its sum of squares remains.
_COLLINEAR_SHARE = 1e-3
# Once the residual sum of squares falls to this share, float32 rounding would pass for signal.
_PERFECT_FIT_SHARE = 1e-4


class Selector:
    """Weighted forward selection, in rounds that screen, add terms and refine their locations.

    Term j enters if its partial z^2 exceeds -1.8 log(prior_j). With p equally likely terms, that is
    close to the 2 log p of the risk inflation criterion (Foster and George 1994). Screening by the
    marginal slope on the residuals is as in Fan and Lv (2008). The combination is our own.

    `inputs` and `shapes` hold the training rows' values, a column for each row. Inside, regressors
    and residuals are multiplied by the root of the weights, so that least squares is ordinary.
    """

    def __init__(
        self, basis: Basis, inputs: np.ndarray, shapes: np.ndarray, weights: np.ndarray
    ) -> None:
        self._basis = basis
        self._inputs = inputs
        self._shapes = shapes
        self._weights = weights / weights.mean()
        self._root_weights = np.sqrt(self._weights)
        sums = basis.sums(shapes, self._weights)
        squares = basis.sums(shapes * shapes, self._weights)
        self._centred_squares = np.maximum(
            squares - sums**2 / len(weights), _COLLINEAR_SHARE * squares + 1e-9
        )
        self._thresholds = -_THRESHOLD_FACTOR * np.log(basis.prior)
        self._input_of_single = basis.shapes[basis.pairs[: basis.single_count, 0], 0]
        self._order = cache(lambda column: np.argsort(inputs[column], kind="stable"))

    def select(self, target: np.ndarray, forced: np.ndarray) -> np.ndarray:
        """The terms that explain more than noise would, beside the `forced` regressors."""
        chosen = self._basis.terms(np.zeros(0, np.intp))
        most = min(_MOST_TERMS, len(target) // _FEWEST_ROWS_A_TERM)
        response = target * self._root_weights
        for _ in range(_ROUNDS):
            span = _orthonormal(self._regressors(chosen, forced))
            residual = response - (span @ response) @ span
            shortlist = self._shortlist(residual, chosen)
            first, second = self._basis.pairs[shortlist].T
            candidates = self._shapes[first] * self._shapes[second]
            candidates *= self._root_weights.astype(np.float32)
            thresholds = self._variance_inflation(residual) * self._thresholds[shortlist]
            allowed = min(most - len(chosen), _FIRST_ROUND_TERMS + _GROWTH * len(chosen))
            added = _forward(candidates, span, residual, thresholds, allowed)
            if not added:
                break
            chosen = np.concatenate([chosen, self._basis.terms(shortlist[added])])
            self._move_steps(chosen, response, forced)
        return chosen

    def marginal_slopes(self, residual: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The slope of a centred, unweighted residual on each term alone, and its variance.

        With S = sum w (x - mean x)^2, these are sum(w x r) / S and mean((w r)^2) / S.
        """
        weighted = residual * self._weights
        slopes = self._basis.sums(self._shapes, weighted) / self._centred_squares
        return slopes, (np.mean(weighted**2) + 1e-12) / self._centred_squares

    def _regressors(self, chosen: np.ndarray, forced: np.ndarray) -> np.ndarray:
        return np.vstack([term_values(chosen, self._inputs), forced]) * self._root_weights

    def _variance_inflation(self, residual: np.ndarray) -> float:
        """sum(w^2 r^2) / sum(w r^2): how far sampling weights inflate the variance of a slope."""
        return float((self._weights @ residual**2 + 1e-12) / (residual @ residual + 1e-12))

    def _shortlist(self, residual: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """The terms whose marginal z^2 is highest beside their thresholds."""
        slopes, variances = self.marginal_slopes(residual / np.maximum(self._root_weights, 1e-12))
        ranked = np.argsort(self._thresholds - slopes**2 / variances)
        # Products far outnumber single shapes, and would crowd them out.
        singles = ranked[ranked < self._basis.single_count]
        # Chosen terms mask a curve's remaining bends, so their inputs' other shapes are tried too.
        same_input = singles[np.isin(self._input_of_single[singles], chosen[:, 0, 0])]
        return np.unique(
            np.r_[ranked[:_SHORTLIST], singles[: _SHORTLIST // 2], same_input[:_SHORTLIST]]
        )

    def _move_steps(self, chosen: np.ndarray, response: np.ndarray, forced: np.ndarray) -> None:
        """Move each step in `chosen` from the basis's grid to its least-squares place.

        A step a little out of place errs on the same rows in the outcome and the propensity,
        and such errors multiply into bias. With r the residual without the term and h its height,
        switching the term on in a row lowers the sum of squares by h (2 r - h).
        """
        steps = np.argwhere(np.isin(chosen[:, :, 1], STEPS))
        if not len(steps):
            return
        for _ in range(_STEP_PASSES):
            regressors = self._regressors(chosen, forced)
            gram = regressors @ regressors.T + JITTER * np.eye(len(regressors))
            slopes = np.linalg.solve(gram, regressors @ response)
            residual = response - slopes @ regressors
            for term, side in steps:
                column, kind, _ = chosen[term, side]
                order = self._order(int(column))
                x = self._inputs[int(column), order]
                gaps = np.flatnonzero(x[:-1] < x[1:])
                if len(gaps) < 2:
                    continue
                step, partner = shape_values(chosen[term, [side, 1 - side]], self._inputs)
                height = slopes[term] * partner * self._root_weights
                residual += height * step
                gain_below = (height * (2 * residual - height))[order].cumsum()[gaps]
                best = gain_below.argmax() if kind == Kind.BELOW else gain_below.argmin()
                chosen[term, side, 2] = x[gaps[best]]
                residual -= height * shape_values(chosen[term, [side]], self._inputs)[0]


def _orthonormal(vectors: np.ndarray) -> np.ndarray:
    """Orthonormal rows with the same span."""
    eigenvalues, axes = np.linalg.eigh(vectors @ vectors.T)
    non_zero = eigenvalues > 1e-9 * eigenvalues[-1]
    return (axes[:, non_zero] / np.sqrt(eigenvalues[non_zero])).T @ vectors


def _forward(
    candidates: np.ndarray,
    span: np.ndarray,
    residual: np.ndarray,
    thresholds: np.ndarray,
    most: int,
) -> list[int]:
    """The candidates that enter, in order, while one's partial z^2 exceeds its threshold.

    The orthonormal `span`, and then each candidate that enters, is swept out of the Gram matrix G
    and the cross-products c with the residual. Candidate j would lower the residual sum of squares
    by c_j^2 / G_jj, and its z^2 is that over the mean squared residual.
    """
    gram = (candidates @ candidates.T).astype(float)
    collinear = _COLLINEAR_SHARE * np.diag(gram) + 1e-9
    projections = (candidates @ span.T.astype(np.float32)).astype(float)
    gram -= projections @ projections.T
    cross_products = (candidates @ residual.astype(np.float32)).astype(float)
    residual_squares = residual @ residual
    perfect_fit = _PERFECT_FIT_SHARE * residual_squares + 1e-12

    added: list[int] = []
    while len(added) < most and len(candidates) and residual_squares > perfect_fit:
        squares = np.diag(gram)
        gains = np.where(squares > collinear, cross_products**2 / np.maximum(squares, collinear), 0)
        margins = gains / (residual_squares / len(residual)) - thresholds
        best = int(margins.argmax())
        if margins[best] <= 0:
            break
        added.append(best)
        residual_squares -= gains[best]
        slopes_on_best = gram[best] / gram[best, best]
        cross_products = cross_products - slopes_on_best * cross_products[best]
        gram = gram - np.outer(slopes_on_best, gram[best])
    return added
