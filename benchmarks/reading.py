"""Reading a CSV file, beside pandas: the best of five runs each."""

import tempfile
import timeit
from pathlib import Path

import numpy as np
import pandas as pd

import cflstat as cs

rng = np.random.default_rng(0)
with tempfile.TemporaryDirectory() as folder:
    path = Path(folder) / "data.csv"
    for rows in (1_000, 100_000, 1_000_000):
        numbers = pd.DataFrame(rng.normal(size=(rows, 12))).add_prefix("x")
        mixed = pd.DataFrame(rng.integers(9, size=(rows, 8))).add_prefix("q")
        mixed["pay"] = numbers["x0"].round(2).mask(numbers["x1"] > 1)
        mixed[["job", "town", "arm"]] = rng.choice(["clerk", "nurse", "north east"], (rows, 3))
        for kind, table in (("numbers", numbers), ("survey", mixed)):
            table.to_csv(path, index=False)
            ours, theirs = (
                min(timeit.repeat(lambda read=read: read(path), number=1, repeat=5))
                for read in (cs.read, pd.read_csv)
            )
            print(f"{rows:,} x 12 {kind}: {ours:.3f} s, {ours / theirs:.2f} times pandas' time")
