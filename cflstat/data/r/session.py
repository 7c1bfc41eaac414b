"""R inside Python, through rpy2."""

from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from cflstat._base.errors import CflstatError
from cflstat.data.r.codec import decode, encode


def as_r(value: Any) -> Any:
    """Anything that the codec can encode, as an object of rpy2."""
    found = _functions()["decode"](_to_sexp(encode(value)))
    from rpy2 import robjects

    return robjects.default_converter.rpy2py(found)


def from_r(frame: Any) -> pd.DataFrame:
    if "data.frame" not in getattr(frame, "rclass", ()):
        raise CflstatError("This R object is not a data frame. Convert it with as.data.frame().")
    return decode(_from_sexp(_functions()["encode_frame"](frame)))


def call_r(script: Path, function: str, request: Any) -> Any:
    """Call a function of the R `script`, which may use the codec."""
    return _from_sexp(_functions(script)[function](_to_sexp(request)))


@cache
def _functions(*scripts: Path) -> Any:
    """An R environment that holds codec.R and these scripts."""
    try:
        from rpy2 import rinterface

        rinterface.initr()
    except Exception as error:  # a mismatched R fails in many ways, at import
        raise CflstatError(
            f"This needs R through rpy2, which did not start ({error}). Install R and then"
            " cflstat's extra 'r'; R before 4.4 needs rpy2==3.5.17."
        ) from error
    home = rinterface.baseenv["new.env"](parent=rinterface.baseenv)
    for script in (Path(__file__).with_name("codec.R"), *scripts):
        rinterface.baseenv["sys.source"](str(script), home)
    return home


def _to_sexp(node: Any) -> Any:
    from rpy2 import rinterface as ri

    if isinstance(node, dict):
        named = ri.ListSexpVector([_to_sexp(item) for item in node.values()])
        named.names = ri.StrSexpVector(list(node))
        return named
    if isinstance(node, list):
        return ri.ListSexpVector([_to_sexp(item) for item in node])
    if isinstance(node, bytearray):
        return (
            ri.ByteSexpVector.from_memoryview(memoryview(node)) if node else ri.ByteSexpVector([])
        )
    kinds = {bool: ri.BoolSexpVector, float: ri.FloatSexpVector, str: ri.StrSexpVector}
    return ri.NULL if node is None else kinds[type(node)]([node])


def _from_sexp(sexp: Any) -> Any:
    from rpy2 import rinterface as ri

    if sexp.typeof == ri.RTYPES.NILSXP:
        return None
    if sexp.typeof == ri.RTYPES.RAWSXP:
        # rpy2 exposes the memory of integers but not of bytes; every buffer is whole words.
        words = ri.baseenv["readBin"](sexp, "integer", len(sexp) // 4)
        return bytearray(words.memoryview()) if len(sexp) else bytearray()
    if sexp.typeof != ri.RTYPES.VECSXP:
        return sexp[0]
    items = [_from_sexp(item) for item in sexp]
    return (
        items
        if sexp.names.typeof == ri.RTYPES.NILSXP
        else dict(zip(sexp.names, items, strict=True))
    )
