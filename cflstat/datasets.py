"""Real example data, read from the causaldata package."""

from importlib.util import find_spec
from pathlib import Path

import pandas as pd

from cflstat._base.errors import CflstatError, one_of

_FILES = {
    "nsw": "nsw_mixtape/nsw_mixtape.dta",
    "cps": "cps_mixtape/cps_mixtape.dta",
}


def load(name: str) -> pd.DataFrame:
    """An example table.

    "nsw" is the National Supported Work experiment (LaLonde 1986) in the 445-row sample of
    Dehejia and Wahba (1999). "cps" is their 15,992 controls from the Current Population Survey.
    """
    file = _FILES[one_of("name", name, _FILES)]
    package = find_spec("causaldata")  # importing it would load statsmodels, which takes a second
    if package is None or package.origin is None:
        raise CflstatError("The example data needs causaldata. Run: pip install causaldata")
    table = pd.read_stata(Path(package.origin).parent / file, preserve_dtypes=False)
    return table.drop(columns="data_id")
