"""to_r(): a result as an R object, for Python users who have rpy2."""

from typing import Any

import pandas as pd

from cflstat._base.spelling import Language, speaking
from cflstat.bridge.objects import as_r_object
from cflstat.data.r.session import as_r


def to_r(result: Any) -> Any:
    """A result as the S3 object that R users get, or a pandas table as an R data frame.

    It needs R and rpy2, which is the extra ``cflstat[r]``.

    Parameters
    ----------
    result : result of cflstat or pandas.DataFrame
        A fit or a match takes its data along.

    Returns
    -------
    rpy2 object
        Its methods, such as print and tidy, come with library(cflstat) in R.

    Examples
    --------
    >>> from importlib.util import find_spec
    >>> import cflstat as cs
    >>> fit = cs.cfl("re75 ~ re74 + age", cs.datasets.load("nsw"), k=2)
    >>> if find_spec("rpy2"):
    ...     assert "cfl_fit" in cs.to_r(fit).rclass
    """
    if isinstance(result, pd.DataFrame):
        return as_r(result)
    with speaking(Language.R):
        return as_r(as_r_object(result, with_table=True))
