"""Running grf on the same tables. Set RSCRIPT to an Rscript that has it."""

import io
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd


def run_grf(tables, chance="NA"):
    """Each table's calibration p-value and ATT; NaN if there is no R."""
    if "RSCRIPT" not in os.environ:
        return pd.DataFrame({"p_value": [np.nan], "att": np.nan})
    with tempfile.TemporaryDirectory() as folder:
        files = []
        for at, table in enumerate(tables):
            files.append(Path(folder) / f"{at}.csv")
            pd.get_dummies(table, dtype=int).to_csv(files[-1], index=False)
        script = Path(__file__).resolve().parent / "peers" / "run_grf.R"
        command = [os.environ["RSCRIPT"], script, str(chance), *files]
        return pd.read_csv(io.StringIO(subprocess.check_output(command, text=True)))
