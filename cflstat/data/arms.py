"""Choosing the control arm: the user names it, or the data make it clear, or it is refused."""

import re
from collections.abc import Sequence

import numpy as np

from cflstat._base.errors import CflstatError, listing
from cflstat._base.limits import MAX_ARMS
from cflstat._base.spelling import arg
from cflstat.data.column import Column, label
from cflstat.data.labelled import Labels, is_sentinel, nonresponse_codes
from cflstat.data.series import TEXT_ORDER, Kind, collated, kind_of
from cflstat.data.table import Table

_CONTROL = re.compile(
    r"(pure )?(controls?|ctrl|ctl|comparison)( (group|arm|condition))?|placebo|sham|baseline|c"
    r"|none|nothing|no|n|false|f|never|neither|without|off|absent|(no|not|non|never) .+"
    r"|un(treated|exposed)|non(treated|participants?)|wait ?(ing)? ?(list(ed)?)?|status quo"
    r"|(usual|standard)( of)?( care)?|(business|treatment) as usual|bau|tau|holdout"
    r"|nein|non|kontroll(e|gruppe)"
)
_TREATED = re.compile(
    r"(treat(ed|ment)?|trt|intervention|experimental|active|exposed|program(me)?)"
    r"( (group|arm|condition))?|t|yes|y|true|on|ja|oui|s[ií]"
)
# Letters are names only beside their partners: C is no control among arms A, B and C.
_INITIALS = ({"c", "t"}, {"f", "t"}, {"n", "y"})


def control_arm(arms: Column, table: Table) -> tuple[str, str]:
    """The control among the levels of a column of `table`, and a caution or "".

    The first rule that applies decides: FALSE of a logical; a level named like a control; a lowest
    code of 0; the -1 of codes -1 and 1; the first level of a factor. The last comes with a caution
    if the levels are merely in alphabetical order.
    """
    levels = arms.levels or ()
    kind = kind_of(table.series(arms.name))
    if kind is Kind.LOGICAL:
        return levels[0], ""
    labels = table.value_labels(arms.name) or {}
    codes = _codes(levels, labels)
    _refuse_missing_codes(arms, codes, labels)
    names = list(levels)
    if codes:
        names = [labels.get(code, level) for code, level in zip(codes, levels, strict=True)]
    if (position := _named_control(names)) is not None:
        return levels[position], ""
    if codes and 0 in codes and min(codes) == 0:
        return levels[codes.index(0)], ""
    if sorted(codes) == [-1, 1]:
        return levels[codes.index(-1)], ""
    # In R, text is a factor whose first level is the reference.
    has_first_level = kind is Kind.FACTOR or arms.name in table.attrs.get(TEXT_ORDER, {})
    if labels or not has_first_level or _TREATED.fullmatch(_words(levels[0])):
        raise CflstatError(
            f"It is unclear which arm of {arms.name!r} is the control:"
            f" {listing(levels, MAX_ARMS)}. Name it with {arg('reference')}."
        )
    if kind is Kind.FACTOR and (arms.ordered or levels != collated(levels)):
        return levels[0], ""  # an order that somebody chose
    return levels[0], (
        f"The control arm is taken to be {levels[0]!r}, the first level of {arms.name!r}. Confirm"
        f" or change it with {arg('reference')}."
    )


def named_arm(arms: Column, reference: str, table: Table) -> str:
    """The level that `reference` names. A labelled arm can be named by its code or its label."""
    levels = arms.levels or ()
    labels = table.value_labels(arms.name) or {}
    candidates = [reference]
    candidates += [name for code, name in labels.items() if label(code) == reference]
    candidates += [label(code) for code, name in labels.items() if name == reference]
    if set(levels) == {"False", "True"}:
        candidates.append({"0": "False", "1": "True"}.get(reference, reference.capitalize()))
    for candidate in candidates:
        if candidate in levels:
            return candidate
    raise CflstatError(
        f"{arg('reference', reference)} is not an arm of {arms.name!r}. Choose from"
        f" {listing(levels, MAX_ARMS)}."
    )


def _words(name: str) -> str:
    """The name without case, punctuation, or a leading code such as '1. '."""
    return re.sub(r"^\d+ (?=\D)", "", re.sub(r"[\W_]+", " ", name.casefold()).strip())


def _named_control(levels: Sequence[str]) -> int | None:
    """The position of the only level named like a control, or not named like the treated."""
    names = [_words(level) for level in levels]
    if set(names) not in _INITIALS:
        names = [name if len(name) > 1 else "" for name in names]
    if names.count("control") == 1:
        return names.index("control")
    controls = [at for at, name in enumerate(names) if _CONTROL.fullmatch(name)]
    if len(controls) == 1:
        return controls[0]
    others = [at for at, name in enumerate(names) if not _TREATED.fullmatch(name)]
    return others[0] if len(names) == 2 and len(others) == 1 else None


def _codes(levels: tuple[str, ...], labels: Labels) -> list[float]:
    """The numeric code of each level, or an empty list if some level has none."""
    code_of = {name: code for code, name in labels.items()}
    try:
        return [code_of[level] if level in code_of else float(level) for level in levels]
    except ValueError:
        return []


def _refuse_missing_codes(arms: Column, codes: list[float], labels: Labels) -> None:
    """Refuse an arm such as -9 or 99, which is more likely a code for a missing value."""
    suspect = []
    if sorted(codes) != [-1, 1]:
        suspect += [code for code in codes if is_sentinel(code) and code not in labels]
    suspect += nonresponse_codes(np.array(codes), labels)
    if suspect:
        levels = [(arms.levels or ())[codes.index(code)] for code in dict.fromkeys(suspect)]
        raise CflstatError(
            f"{arms.name!r} is {listing(levels)} in some rows, which looks like a code for a"
            f" missing value. Set it to missing, or read the file with it in {arg('missing')}. If"
            f" it is an arm, name the control arm with {arg('reference')}."
        )
