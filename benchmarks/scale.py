"""Time and peak memory of a fit with effects and tests, as the table grows in each direction."""

import json
import re
import sys
import tempfile

import numpy as np
import pandas as pd
from common import arguments, header, row
from measure import contender, peak_gigabytes, timed

import cflstat as cs

CASES = {
    **{f"{10**power:,} x 20": {"rows": 10**power} for power in (4, 5, 6, 7)},
    "500 x 5": {"rows": 500, "columns": 5},
    "10,000 x 500": {"rows": 10_000, "columns": 500},
    "100,000 x 500": {"rows": 100_000, "columns": 500},
    "100,000 x 20, a factor of 500 levels": {"rows": 100_000, "levels": 500},
    "100,000 x 20, 1,000 clusters": {"rows": 100_000, "clusters": 1_000},
    "100,000 x 20, four arms": {"rows": 100_000, "arms": 4},
    "50,000,000 x 20, Parquet on two Dask workers of 4 GB": {"rows": 50_000_000, "partitions": 100},
}
EFFECT = 0.25


def table(seed=0, *, rows, columns=20, levels=0, clusters=0, arms=2):
    rng = np.random.default_rng([seed, 12])
    x = rng.normal(size=(columns, rows))
    data = pd.DataFrame(x.T, copy=False).add_prefix("x")
    data["d"] = d = rng.integers(arms, size=rows)
    data["y"] = x[0] + 2 * EFFECT * (d > 0) * (x[1] > 0) + rng.normal(size=rows)
    if levels:
        data["town"] = pd.Categorical(rng.integers(levels, size=rows))
    if clusters:
        data["site"] = rng.integers(clusters, size=rows)
    return data


def analyse(data, **options):
    fit = cs.cfl("y ~ .", data, treatment="d", propensity="design", progress=False, **options)
    overall = fit.ate().tidy().iloc[0]
    return {"estimate": overall["estimate"], "error": overall["std_error"]}


def in_memory(**shape):
    analyse(table(rows=400))
    data, options = table(**shape), {"cluster": "site"} if "clusters" in shape else {}
    seconds, found = timed(lambda: analyse(data, **options))
    return found | {"seconds": seconds, "table": data.memory_usage().sum() / 1e9}


def on_cluster(rows, partitions):
    from distributed import Client

    workers = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": "4GB"}
    with tempfile.TemporaryDirectory() as folder:
        for at in range(partitions):
            part = table(at, rows=rows // partitions)
            part.to_parquet(f"{folder}/{at:03}.parquet", use_dictionary=False, compression=None)
        with Client(host="127.0.0.1", dashboard_address=None, **workers) as client:
            seconds, found = timed(lambda: analyse(folder))
            found["worker"] = max(client.run(peak_gigabytes).values())
    return found | {"seconds": seconds, "table": partitions * part.memory_usage().sum() / 1e9}


if __name__ == "__main__" and sys.argv[1:2] == ["one"]:
    shape = CASES[sys.argv[2]]
    print(json.dumps((on_cluster if "partitions" in shape else in_memory)(**shape)))
elif __name__ == "__main__":
    only = arguments(__doc__, runs=1).only
    header("Table", "Its GB", "Seconds", "Peak GB", f"Overall effect (true {EFFECT})")
    for name in filter(re.compile(only).search, CASES):
        one = contender(sys.executable, __file__, "one", name)
        memory = f"{one['worker']:.1f} a worker" if "worker" in one else f"{one['gigabytes']:.1f}"
        effect = f"{one['estimate']:.4f} ({one['error']:.4f})"
        row(name, f"{one['table']:.2f}", f"{one['seconds']:.1f}", memory, effect)
