"""The package's exception and warning, and the option checks that raise them."""

from collections.abc import Collection
from difflib import get_close_matches
from numbers import Real

from cflstat._base.spelling import arg, literal


class CflstatError(ValueError):
    """Bad input. The message names the cause and the repair. It is a `ValueError`.

    Examples
    --------
    >>> import cflstat as cs
    >>> try:
    ...     cs.datasets.load("nws")
    ... except cs.CflstatError as error:
    ...     print(error)
    name='nws' is not known. Choose from 'nsw', 'cps'. Did you mean 'nsw'?
    """


class CflstatWarning(UserWarning):
    """The result stands, but something about the data deserves a look. It is a `UserWarning`.

    Examples
    --------
    To stop at any such warning:

    >>> import warnings
    >>> import cflstat as cs
    >>> with warnings.catch_warnings(action="error", category=cs.CflstatWarning):
    ...     fit = cs.cfl("re75 ~ re74 + age", cs.datasets.load("nsw"), k=2)
    """


def suggestion(word: object, known: Collection[str]) -> str:
    """A sentence naming the closest known word, or nothing."""
    folded = {name.casefold(): name for name in known}
    close = get_close_matches(str(word).casefold(), folded, n=1)
    return f" Did you mean {folded[close[0]]!r}?" if close else ""


def listing(names: Collection[object], most: int = 8) -> str:
    shown = ", ".join(repr(name) for name in list(names)[:most])
    return shown + (f" and {len(names) - most} more" if len(names) > most else "")


def one_of(option: str, value: object, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        given = arg(option, value) if option.isidentifier() else f"{option} {literal(value)}"
        raise CflstatError(
            f"{given} is not known. Choose from {listing(choices, 20)}."
            + suggestion(value, choices)
        )
    return value


def whole_number(option: str, value: object, low: int, high: int) -> int:
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(value)
        if low <= number <= high and number.is_integer():
            return int(number)
    raise CflstatError(
        f"{option} must be a whole number from {low:,} to {high:,}, not {literal(value)}."
    )


def fraction(option: str, value: object) -> float:
    if isinstance(value, Real) and 0 < float(value) < 1:
        return float(value)
    raise CflstatError(f"{option} must be a number between 0 and 1, not {literal(value)}.")


def true_or_false(option: str, value: object) -> bool:
    """Any text would count as true, 'no' and 'False' included."""
    if not isinstance(value, str) and getattr(value, "ndim", 0) == 0 and value in (True, False):
        return bool(value)
    raise CflstatError(
        f"{option} must be {literal(True)} or {literal(False)}, not {literal(value)}."
    )
