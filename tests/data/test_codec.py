import pandas as pd
import pytest

from cflstat.data.r.codec import decode, encode


@pytest.mark.parametrize(
    ("number", "kind"),
    [(3, "integer"), (2**31, "double"), (2**53 + 1, "character"), (2**64 + 1, "character")],
)
def test_whole_numbers_beside_none_cross_exactly(number, kind):
    node = encode(pd.Series([number, None], dtype=object))
    assert node["kind"] == kind
    first, second = decode(node)
    assert int(first) == number
    assert pd.isna(second)
