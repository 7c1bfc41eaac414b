"""R inside Python, through rpy2."""

from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from cflstat._base.errors import CflstatError
from cflstat.data.r.codec import decode, encode

_BYTES_PER_INTEGER = 4


def as_r(value: Any) -> Any:
    """Anything that the codec can encode, as an object of rpy2."""
    decoded = _environment()["decode"](_to_sexp(encode(value)))
    from rpy2 import robjects  # only now, since `_environment` explains a failure to start R

    return robjects.default_converter.rpy2py(decoded)


def from_r(frame: Any) -> pd.DataFrame:
    """An R data frame of rpy2 as a table, without any columns that are lists or matrices."""
    if "data.frame" not in getattr(frame, "rclass", ()):
        raise CflstatError("This R object is not a data frame. Convert it with as.data.frame().")
    return decode(_from_sexp(_environment()["encode_frame"](frame)))


def call_r(script: Path, function: str, request: Any) -> Any:
    """Call a function of the R `script`, which may use the codec."""
    return _from_sexp(_environment(script)[function](_to_sexp(request)))


@cache
def _environment(*scripts: Path) -> Any:
    """An R environment that holds codec.R and these scripts."""
    try:
        from rpy2 import rinterface

        rinterface.initr()
    except Exception as error:  # a mismatched R fails in many ways, at import
        raise CflstatError(
            f"This needs R through rpy2, which did not start ({error}). Install a current R,"
            " and then cflstat's extra 'r'."
        ) from error
    environment = rinterface.baseenv["new.env"](parent=rinterface.baseenv)
    for script in (Path(__file__).with_name("codec.R"), *scripts):
        rinterface.baseenv["sys.source"](str(script), environment)
    return environment


def _to_sexp(node: Any) -> Any:
    """An encoded value as an object of R."""
    from rpy2 import rinterface as ri

    match node:
        case None:
            return ri.NULL
        case bool():
            return ri.BoolSexpVector([node])
        case float():
            return ri.FloatSexpVector([node])
        case str():
            return ri.StrSexpVector([node])
        case bytearray() if not node:
            return ri.ByteSexpVector([])
        case bytearray():
            return ri.ByteSexpVector.from_memoryview(memoryview(node))
        case list():
            return ri.ListSexpVector([_to_sexp(item) for item in node])
    named = ri.ListSexpVector([_to_sexp(item) for item in node.values()])
    named.names = ri.StrSexpVector(list(node))
    return named


def _from_sexp(sexp: Any) -> Any:
    """An object of R that codec.R has encoded, as plain values of Python."""
    from rpy2 import rinterface as ri

    if sexp.typeof == ri.RTYPES.NILSXP:
        return None
    if sexp.typeof == ri.RTYPES.RAWSXP:
        if not len(sexp):
            return bytearray()
        # rpy2 exposes the memory of integers but not of bytes. Every buffer is whole integers.
        integers = ri.baseenv["readBin"](sexp, "integer", len(sexp) // _BYTES_PER_INTEGER)
        return bytearray(integers.memoryview())
    if sexp.typeof != ri.RTYPES.VECSXP:
        return sexp[0]
    items = [_from_sexp(item) for item in sexp]
    if sexp.names.typeof == ri.RTYPES.NILSXP:
        return items
    return dict(zip(sexp.names, items, strict=True))
