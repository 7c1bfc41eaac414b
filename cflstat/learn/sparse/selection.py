"""Forward selection of the few terms of a basis that predict a variable."""

from functools import cache

import numpy as np

from cflstat.learn.sparse.basis import ABOVE, BELOW, Basis, shape_values, term_values

_ROUNDS = 5
_SHORTLIST = 80
_MOST_TERMS = 80


class Selector:
    """`inputs` and `shapes` hold the training rows' values, a column for each row."""

    def __init__(
        self, basis: Basis, inputs: np.ndarray, shapes: np.ndarray, weights: np.ndarray
    ) -> None:
        self._basis, self._inputs, self._shapes = basis, inputs, shapes
        self._weights = weights / weights.mean()
        self._root = np.sqrt(self._weights)
        sums, squares = (basis.sums(values, self._weights) for values in (shapes, shapes * shapes))
        self._spread = np.maximum(squares - sums**2 / len(weights), 1e-3 * squares + 1e-9)
        self._hurdle = -1.8 * np.log(basis.prior)  # a squared z that chance seldom reaches
        self._source = basis.shapes[basis.pairs[: basis.singles, 0], 0]
        self._sorted = cache(lambda column: np.argsort(inputs[column], kind="stable"))

    def select(self, target: np.ndarray, forced: np.ndarray) -> np.ndarray:
        """The terms that explain more than chance would, beside the `forced` regressors."""
        chosen = self._basis.terms(np.zeros(0, np.intp))
        most = min(_MOST_TERMS, len(target) // 15)
        for _ in range(_ROUNDS):
            frame = _orthonormal(self._known(chosen, forced))
            left = target * self._root - (frame @ (target * self._root)) @ frame
            tried = self._shortlist(left, chosen)
            first, second = self._basis.pairs[tried].T
            candidates = self._shapes[first] * self._shapes[second] * self._root.astype(np.float32)
            room = min(most - len(chosen), 4 + 2 * len(chosen))
            added = _forward(
                candidates, frame, left, self._excess(left) * self._hurdle[tried], room
            )
            if not added:
                break
            chosen = np.concatenate([chosen, self._basis.terms(tried[added])])
            self._move_steps(chosen, target, forced)
        return chosen

    def _known(self, chosen: np.ndarray, forced: np.ndarray) -> np.ndarray:
        return np.vstack([term_values(chosen, self._inputs), forced]) * self._root

    def evidence(self, residual: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each term's own slope on a centred residual, and that slope's variance."""
        reach = self._basis.sums(self._shapes, residual * self._weights)
        return reach / self._spread, (
            np.mean((residual * self._weights) ** 2) + 1e-12
        ) / self._spread

    def _excess(self, left: np.ndarray) -> float:
        """How far the weights inflate sampling variance beyond what least squares assumes."""
        return float((self._weights @ left**2 + 1e-12) / (left @ left + 1e-12))

    def _shortlist(self, left: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        slopes, variances = self.evidence(left / np.maximum(self._root, 1e-12))
        best = np.argsort(self._hurdle - slopes**2 / variances)
        singles = best[best < self._basis.singles]
        # A curve's remaining bends hide behind its chosen terms, so their kin are always tried.
        kin = singles[np.isin(self._source[singles], chosen[:, 0, 0])]
        return np.unique(np.r_[best[:_SHORTLIST], singles[: _SHORTLIST // 2], kin[:_SHORTLIST]])

    def _move_steps(self, chosen: np.ndarray, target: np.ndarray, forced: np.ndarray) -> None:
        """Slide each step from the basis's grid to its best place.

        A step a little out of place errs on the same rows in the outcome and the propensity,
        and such errors multiply into bias.
        """
        steps = np.argwhere(np.isin(chosen[:, :, 1], (ABOVE, BELOW)))
        for _ in range(2 if len(steps) else 0):
            known = self._known(chosen, forced)
            gram = known @ known.T + 1e-6 * np.eye(len(known))
            slopes = np.linalg.solve(gram, known @ (target * self._root))
            left = target * self._root - slopes @ known
            for term, side in steps:
                column, kind, _ = chosen[term, side]
                order = self._sorted(int(column))
                x = self._inputs[int(column), order]
                gaps = np.flatnonzero(x[:-1] < x[1:])
                if len(gaps) < 2:
                    continue
                own, other = shape_values(chosen[term, [side, 1 - side]], self._inputs)
                height = slopes[term] * other * self._root
                left += height * own
                below = (height * (2 * left - height))[order].cumsum()[gaps]
                gap = gaps[below.argmax() if kind == BELOW else below.argmin()]
                chosen[term, side, 2] = x[gap]
                left -= height * shape_values(chosen[term, [side]], self._inputs)[0]


def _orthonormal(vectors: np.ndarray) -> np.ndarray:
    sizes, axes = np.linalg.eigh(vectors @ vectors.T)
    real = sizes > 1e-9 * sizes[-1]
    return (axes[:, real] / np.sqrt(sizes[real])).T @ vectors


def _forward(
    candidates: np.ndarray, frame: np.ndarray, left: np.ndarray, hurdle: np.ndarray, most: int
) -> list[int]:
    """Sweep the best candidate out of the others' Gram matrix, while one clears its hurdle."""
    gram = (candidates @ candidates.T).astype(float)
    floor = 1e-3 * np.diag(gram) + 1e-9
    shared = (candidates @ frame.T.astype(np.float32)).astype(float)
    gram -= shared @ shared.T
    reach, error = (candidates @ left.astype(np.float32)).astype(float), left @ left
    smallest = 1e-4 * error + 1e-12
    added: list[int] = []
    while len(added) < most and len(reach) and error > smallest:
        free = np.diag(gram)
        gains = np.where(free > floor, reach**2 / np.maximum(free, floor), 0)
        merit = gains / (error / len(left)) - hurdle
        best = int(merit.argmax())
        if merit[best] <= 0:
            break
        added.append(best)
        error -= gains[best]
        share = gram[best] / gram[best, best]
        reach = reach - share * reach[best]
        gram = gram - np.outer(share, gram[best])
    return added
