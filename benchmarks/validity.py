"""Coverage, false alarms, width and power on randomly drawn experiments, by factor.

Intervals are judged against the true effect in the groups that the fit prints. Width is relative
to the same groups fixed in advance, and so is power, which takes a second sample of the world.
"""

import numpy as np
import pandas as pd
from common import arguments, covered, header, percent, rejects, repeat, row
from generator import FACTORS, draw_experiment, draw_levels

import cflstat as cs

TARGETS = ("outcome", "effect")


def true_effects(study, labels, values=None):
    """For each treated arm in turn, the weighted mean effect (or `values`) in each group."""
    values = study.effects if values is None else values
    used = labels.notna().to_numpy()
    groups, weights = labels[used].to_numpy(int) - 1, np.ones(used.sum())
    if "weights" in study.options:
        weights = study.data["w"].to_numpy()[used]
    totals = [np.bincount(groups, weights * effect[used]) for effect in values.T]
    return np.ravel(totals / np.bincount(groups, weights))


def width(result):
    return np.ravel(result.conf_high - result.conf_low)


def run(seed):
    study, found = draw_experiment(seed), draw_levels(seed)
    null = found["effect"] == "constant"
    for target in TARGETS:
        try:
            fit = cs.cfl(study.formula, study.data, target=target, seed=seed, **study.options)
        except cs.CflstatError:
            return found | {"refused": 1}
        effects, between = fit.effects(), rejects(fit.interaction_test())
        ratios = width(effects) / width(fit.effects(by=fit.labels.to_numpy(float, na_value=np.nan)))
        found |= {
            f"{target} cover": covered(effects.tidy(), true_effects(study, fit.labels)).mean(),
            f"{target} width": pd.Series(ratios).mean(),
            f"{target} {'alarms' if null else 'power'}": between,
        }
        if target == "outcome" and not null:
            found["fixed power"] = fresh_rejection(fit, seed) if between >= 0 else np.nan
    overall = covered(fit.ate().tidy(), true_effects(study, fit.labels.clip(upper=1)))
    return found | {
        "any alarms" if null else "any power": rejects(fit.heterogeneity()),
        "overall cover": overall.mean(),
        "withheld": (effects.tidy()["withheld"] != "").mean(),
        "refused": 0,
    }


def fresh_rejection(fit, seed):
    try:
        return rejects(fit.validate(draw_experiment(seed, replicate=1).data).interaction_test)
    except cs.CflstatError:  # a rare level that the first sample lacked
        return np.nan


def report(runs):
    columns = [
        *("any alarms", "overall cover"),
        *("outcome cover", "outcome alarms", "outcome width", "outcome power", "fixed power"),
        *("effect cover", "effect alarms", "effect width", "withheld"),
    ]
    runs = runs.assign(**{"outcome power": runs["outcome power"].where(runs["fixed power"] >= 0)})
    levels = [
        (f"{name}: {level}", runs[runs[name] == level])
        for name in FACTORS
        for level in FACTORS[name]
    ]
    levels += [(f"effect: {level}", own) for level, own in runs.groupby("effect")]
    header("Level", "Runs", "Nulls", *columns)
    for name, own in [("all", runs), *levels]:
        means = own[columns].mean()
        cells = (f"{mean:.2f}" if "width" in key else percent(mean) for key, mean in means.items())
        row(name, f"{len(own):,}", f"{own['any alarms'].count():,}", *cells)
    print(f"\n{runs['refused'].sum():.0f} studies were refused.")


if __name__ == "__main__":
    report(repeat(run, arguments(__doc__, runs=4_400, first_seed=100_000).seeds))
