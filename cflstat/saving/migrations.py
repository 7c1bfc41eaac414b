"""Records of earlier formats, rebuilt as today's. Each function takes the fields as saved."""

from dataclasses import replace
from typing import Any

import numpy as np

from cflstat.infer.comparisons import equality_test
from cflstat.infer.scores import Partialled, Scores
from cflstat.macrostates.records import SAME_EFFECT, Contents, Findings, GroupEffects, Model, Rows
from cflstat.matching.calipers import SCORE, Caliper
from cflstat.matching.plan import Plan
from cflstat.saving.migrated_formula import formula_1


def _model_1(centres: np.ndarray, **kept: Any) -> Model:
    return Model(**kept)


def _partialled_1(chance: None, allowance: float, observed: None, **kept: Any) -> Partialled:
    return Partialled(**kept)


def _plan_1(caliper: float | None, **kept: Any) -> Plan:
    return Plan(calipers=() if caliper is None else (Caliper(SCORE, caliper, True),), **kept)


def _rows_1(held_out: np.ndarray | None, **kept: Any) -> Rows:
    """Format 1 has five orders of held-out labels. The first was `heldout_labels`."""
    rows = Rows(**kept, held_out=None, out_of_fold=None)
    if held_out is None:
        return rows
    unseen = rows.labels
    for order in held_out[::-1]:  # each row takes the first order that labels it
        unseen = np.where(order >= 0, order, unseen)
    scores = rows.scores
    if isinstance(scores, Scores):
        scores = replace(scores, blocked=rows.sample.small_strata is not None)
    return replace(rows, held_out=held_out[0], out_of_fold=unseen, scores=scores)


def _contents_1(findings: dict[str, Any] | None, **kept: Any) -> Contents:
    """The stored numbers stay as they are, marked as those of release 0.1."""
    if findings is None:
        return Contents(**kept, findings=None)
    estimand, joint = kept["settings"].study.default_estimand, findings.pop("effects")
    control_means = findings["diagnostics"]["control_mean"].to_numpy()
    effects = GroupEffects(joint, np.full(len(control_means), np.nan), control_means)
    upgraded = Findings(
        **findings,
        estimand=estimand,
        effects={estimand: effects},
        interaction=equality_test(joint, findings["layout"].groups, SAME_EFFECT, hotelling=False),
        vcov="",
        from_release_0_1=True,
    )
    return Contents(**kept, findings=upgraded)


# For each earlier format, what builds the records that have changed since.
UPGRADES: dict[int, dict[str, Any]] = {
    1: {
        "Contents": _contents_1,
        "Findings": dict,
        "Formula": formula_1,
        "Model": _model_1,
        "Partialled": _partialled_1,
        "Plan": _plan_1,
        "Rows": _rows_1,
    }
}
