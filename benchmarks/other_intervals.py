"""Coverage of the remaining intervals on randomly drawn experiments, at a nominal 95%."""

import numpy as np
import pandas as pd
from common import arguments, covered, header, percent, rejects, repeat, row
from generator import draw_experiment
from validity import TARGETS, true_effects

import cflstat as cs

# Two arms that differ by a shift, so that quantile effects have a known truth.
LEVELS = {"outcome": "symmetric", "arms": "two, equal", "effect": "constant"}


def run(target, seed):
    study = draw_experiment(seed, rows=(600, 1_200)[seed % 2], **LEVELS)
    data, effect = study.data.assign(y=study.data["y"] + 8), study.effects[0, 0]
    fit = cs.cfl(study.formula, data, target=target, seed=seed, **study.options)
    if fit.k < 3:
        return {}
    resampled = fit.bootstrap(499, method="clusters" if "cluster" in data else "rows").tidy()
    bands = ("simultaneous_low", "simultaneous_high")
    share = fit.effects().tidy()["share"][2]
    control = true_effects(study, fit.labels, study.untreated[:, None] + 8)
    regression = {role: study.options.get(role) for role in ("treatment", "cluster", "weights")}
    regression["cluster"] = (
        regression["cluster"] or (fit.record.findings.small_strata and "strata") or None
    )
    found = {
        "contrasts, Holm": covered(fit.contrasts().tidy(), 0).all(),
        "contrasts, max-t": covered(fit.contrasts(adjust="max-t").tidy(), 0).all(),
        "multiplier, simultaneous": covered(fit.bootstrap().tidy(), effect, *bands).all(),
        "resampled, pointwise": covered(resampled, effect).mean(),
        "resampled, simultaneous": covered(resampled, effect, *bands).all(),
        "ATT": covered(fit.effects(estimand="ATT").tidy(), effect).mean(),
        "quantile effects": covered(fit.quantile_effects().tidy(), effect).mean(),
        "ratios": covered(fit.effects(scale="ratio").tidy(), 1 + effect / control).mean(),
        "policy value": covered(fit.policy_value(3).tidy(), effect * (share - np.r_[0, 1])).mean(),
        "macrostate adjustment": covered(fit.ate(method="macrostates").tidy(), effect).mean(),
        "test of a constant shift": 1 - rejects(fit.heterogeneity("distribution")),
    }
    slopes = fit.projection("x0").tidy()
    found["projection"] = covered(slopes, effect * (slopes.index == 0)).mean()
    try:
        test = cs.interaction_test("y ~ 1", data, groups=fit.heldout_labels, **regression)
    except cs.CflstatError:  # a held-out group that lacks an arm
        return found
    return found | {"regression on heldout_labels": 1 - rejects(test)}


if __name__ == "__main__":
    options = arguments(__doc__, runs=300, first_seed=200_000)
    results = pd.DataFrame({t: repeat(run, options.seeds, t).astype(float).mean() for t in TARGETS})
    header("Interval", *(f'`target="{target}"`' for target in TARGETS))
    for name, shares in results.iterrows():
        row(name, *map(percent, shares))
