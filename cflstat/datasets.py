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
    """Load an example table.

    Parameters
    ----------
    name : {"nsw", "cps"}
        "nsw" is the National Supported Work experiment (LaLonde 1986) in the 445-row sample of
        Dehejia and Wahba (1999). "cps" is their 15,992 untreated men from the Current Population
        Survey, for use as observational controls.

    Returns
    -------
    pandas.DataFrame
        A row for each man. `treat` is 1 for job training. `age` and `educ` are in years. `black`,
        `hisp`, `marr` (married) and `nodegree` (no high school degree) are 0 or 1. `re74` and
        `re75` are earnings in dollars before the programme, and `re78` those after it.

    References
    ----------
    LaLonde, R. J. (1986). Evaluating the econometric evaluations of training programs with
    experimental data. *American Economic Review*, 76(4), 604-620.

    Dehejia, R. H. and Wahba, S. (1999). Causal effects in nonexperimental studies: reevaluating
    the evaluation of training programs. *Journal of the American Statistical Association*,
    94(448), 1053-1062.

    Examples
    --------
    >>> import cflstat as cs
    >>> nsw = cs.datasets.load("nsw")
    >>> nsw.shape
    (445, 10)
    >>> earnings = nsw.groupby("treat")["re78"].mean()
    >>> round(earnings[1] - earnings[0])
    1794
    """
    file = _FILES[one_of("name", name, _FILES)]
    package = find_spec("causaldata")  # importing it would load statsmodels, which takes a second
    if package is None or package.origin is None:
        raise CflstatError("The example data needs causaldata. Run: pip install causaldata")
    table = pd.read_stata(Path(package.origin).parent / file, preserve_dtypes=False)
    return table.drop(columns="data_id")
