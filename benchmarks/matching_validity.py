"""Coverage of effects after matching, and false alarms of tests on matched samples."""

import re

import numpy as np
import pandas as pd
from common import arguments, header, percent, rejects, repeat, row
from observational import FORMULA, observe

import cflstat as cs

METHODS = {
    "nearest": {},
    "nearest, caliper 0.2, 2:1": {"caliper": 0.2, "ratio": 2},
    "nearest, exact strata": {"exact": "region"},
    "with replacement": {"replace": True},
    "with replacement, 3:1, ATC": {"replace": True, "ratio": 3, "estimand": "ATC"},
    "with replacement, ATE": {"replace": True, "estimand": "ATE"},
    "Mahalanobis in a caliper": {"mahvars": ["x0", "x1", "x3"], "caliper": 0.2},
    "Mahalanobis alone": {"distance": "mahalanobis"},
    "optimal": {"method": "optimal"},
    "subclasses": {"method": "subclass"},
    "inverse probability, ATE": {"method": "ipw", "estimand": "ATE"},
    "overlap weights": {"method": "overlap"},
    "nearest, weights and clusters": {"weights": "w", "cluster": "site", "caliper": 0.2},
    "replacement, weights and clusters": {"weights": "w", "cluster": "site", "replace": True},
    "inverse probability, weights and clusters": {
        "weights": "w",
        "cluster": "site",
        "method": "ipw",
    },
}
MATCHED = {"without replacement": {}, "with replacement": {"replace": True}}


def coverage(options, seed):
    """Whether each kind of interval holds the true effect, which is 1."""
    site_sd = 0.3 if "cluster" in options else 0
    data = observe(1_000, np.random.default_rng([seed, 5]), site_sd, varying=0.5)
    matched = cs.match(FORMULA, data, seed=seed, **options)
    effects = {
        "analytic": matched.effect("y"),
        "adjusted": matched.effect("y", adjust=True),
        "bootstrap": matched.effect("y", draws=499),
    }
    return {name: one.conf_low <= 1 <= one.conf_high for name, one in effects.items()}


def false_alarms(options, seed):
    """Whether each test of heterogeneity rejects, although the effect is constant."""
    data = observe(2_000, np.random.default_rng([seed, 7]))
    matched = cs.match(FORMULA, data, seed=seed, **options)
    fit = cs.cfl(FORMULA.replace("d ~", "y ~"), matched, target="effect", seed=seed, progress=False)
    return {"any": rejects(fit.heterogeneity()), "between": rejects(fit.interaction_test())}


def sorted_file(ties, seed):
    """The estimate where scores tie, and row order follows the outcome."""
    rng = np.random.default_rng([seed, 8])
    x = rng.integers(5, size=(2, 2_000))
    d = rng.random(2_000) < 0.1 + 0.04 * x.sum(axis=0)
    data = pd.DataFrame(
        {"a": x[0], "b": x[1], "d": d, "y": x[0] + 0.5 * d + rng.normal(size=2_000)}
    )
    matched = cs.match("d ~ a + b", data.sort_values("y"), ties=ties, seed=seed)
    return {"estimate": matched.effect("y").estimate}


if __name__ == "__main__":
    options = arguments(__doc__, runs=1_000)
    header("Method, 1,000 rows", "analytic", "adjusted", "bootstrap")
    for name, case in METHODS.items():
        if re.search(options.only, name):
            row(name, *map(percent, repeat(coverage, options.seeds, case).mean()))
    print()
    header("cfl() on a matched sample", "any", "between")
    for name, case in MATCHED.items():
        if re.search(options.only, f"cfl {name}"):
            row(name, *map(percent, repeat(false_alarms, options.seeds[::2], case).mean()))
    print()
    header("Ties, in a file sorted by outcome (true effect 0.5)", "Mean estimate", "Its std. error")
    for ties in ("shuffle", "order"):
        estimates = repeat(sorted_file, options.seeds, ties)["estimate"]
        row(ties, f"{estimates.mean():.3f}", f"{estimates.sem():.3f}")
