"""Coverage and false alarms on large tables, where the models' errors could outweigh noise."""

import re

import dask
import dask.dataframe as dd
import numpy as np
from common import arguments, header, percent, repeat, row
from studies import FORMULA, Design, simulate

import cflstat as cs

KNOWN = {"propensity": "design"}
CASES = {
    "experiment, 500,000 rows, Dask": Design(500_000, options=KNOWN),
    "60 clusters assigned whole, 500,000 rows, Dask": Design(
        500_000, clusters=60, assigned_by_cluster=True, options=KNOWN
    ),
    "smooth confounding, 100,000 rows, in memory": Design(100_000, confounding="smooth"),
    "smooth confounding, 1,000,000 rows, Dask": Design(1_000_000, confounding="smooth"),
    "oblique confounding, 1,000,000 rows, in memory": Design(1_000_000, confounding="waves"),
}


def run(design, partitioned, seed):
    study = simulate(design, np.random.default_rng([seed, 13]))
    data = dd.from_pandas(study.data, 4) if partitioned else study.data
    with dask.config.set(scheduler="synchronous"):
        fit = cs.cfl(FORMULA, data, target="effect", seed=seed, progress=False, **study.options)
    truth, each, overall = study.effects.mean(), fit.effects(), fit.ate()
    return {
        "any": fit.heterogeneity().p_value < 0.05,
        "between": fit.interaction_test().p_value < 0.05,
        "pointwise": np.mean((each.conf_low <= truth) & (truth <= each.conf_high)),
        "overall": overall.conf_low <= truth <= overall.conf_high,
    }


if __name__ == "__main__":
    options = arguments(__doc__, runs=80)
    header("Study", "Runs", "any", "between", "pointwise", "overall")
    for name, design in CASES.items():
        if re.search(options.only, name):
            seeds = options.seeds[:: max(design.rows // 500_000, 1)]
            row(name, len(seeds), *map(percent, repeat(run, seeds, design, "Dask" in name).mean()))
