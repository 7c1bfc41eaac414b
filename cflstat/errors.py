"""The package's exception and warning, and the option checks that raise them."""

import re
from collections.abc import Collection
from difflib import get_close_matches
from numbers import Real


class CflstatError(ValueError):
    """Bad input. The message names the cause and the repair."""


class CflstatWarning(UserWarning):
    """The result stands, but something about the data deserves a look."""


def in_shell_terms(text: str) -> str:
    """A message with Python's `option=` as the command line's `--option`, outside quotes."""

    def flag(found: re.Match[str]) -> str:
        return (
            found[0]
            if found[1] is None
            else f"--{found[1].replace('_', '-')}{' ' * bool(found[2])}"
        )

    return re.sub(r"(?<!\w)'[^']*'|(?<![\w-])([a-z_]+)=(?=([\w'])?)", flag, text)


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
        raise CflstatError(
            f"{option}={value!r} is not known. Choose from {listing(choices, 20)}."
            + suggestion(value, choices)
        )
    return value


def whole_number(option: str, value: object, low: int, high: int) -> int:
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(value)
        if low <= number <= high and number.is_integer():
            return int(number)
    raise CflstatError(f"{option} must be a whole number from {low:,} to {high:,}, not {value!r}.")


def fraction(option: str, value: object) -> float:
    if isinstance(value, Real) and 0 < float(value) < 1:
        return float(value)
    raise CflstatError(f"{option} must be a number between 0 and 1, not {value!r}.")


def true_or_false(option: str, value: object) -> bool:
    """Any text would count as true, 'no' and 'False' included."""
    if not isinstance(value, str) and getattr(value, "ndim", 0) == 0 and value in (True, False):
        return bool(value)
    raise CflstatError(f"{option} must be True or False, not {value!r}.")
