"""Which arm is the control. It is named, or clear from the data, or refused."""

import re
from collections.abc import Sequence

import numpy as np

from cflstat._base.errors import CflstatError, listing
from cflstat._base.limits import MAX_ARMS
from cflstat._base.spelling import arg
from cflstat.data.column import Column, label
from cflstat.data.labelled import Labels, is_sentinel, nonresponse_codes
from cflstat.data.series import collated, kind_of
from cflstat.data.table import TEXT_ORDER, Table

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
    """The control among the levels of a column of `table`, and a caution if only order says so."""
    levels, kind = arms.levels or (), kind_of(table.series(arms.name))
    labels = table.value_labels(arms.name) or {}
    code_of = {name: code for code, name in labels.items()}
    if kind == "logical":
        return levels[0], ""
    codes = _codes(levels, code_of)
    _refuse_missing_codes(arms, codes, labels)
    names = (
        [labels.get(code, level) for code, level in zip(codes, levels, strict=True)]
        if codes
        else levels
    )
    if (found := _named_control(names)) is not None:
        return levels[found], ""
    if codes and 0 in codes and min(codes) == 0:
        return levels[codes.index(0)], ""
    if sorted(codes) == [-1, 1]:
        return levels[codes.index(-1)], ""
    in_order = kind == "factor" or arms.name in table.attrs.get(TEXT_ORDER, {})
    if labels or not in_order or _TREATED.fullmatch(_words(levels[0])):
        raise CflstatError(
            f"It is unclear which arm of {arms.name!r} is the control:"
            f" {listing(levels, MAX_ARMS)}. Name it with {arg('reference')}."
        )
    if kind == "factor" and (arms.ordered or levels != collated(levels)):
        return levels[0], ""  # an order that somebody chose
    return levels[0], (
        f"The control arm is taken to be {levels[0]!r}, the first level of {arms.name!r}. Confirm"
        f" or change it with {arg('reference')}."
    )


def named_arm(arms: Column, reference: str, table: Table) -> str:
    """The level that `reference` names. A labelled arm answers to its code and to its label."""
    levels, labels = arms.levels or (), table.value_labels(arms.name) or {}
    readings = [reference]
    readings += [name for code, name in labels.items() if label(code) == reference]
    readings += [label(code) for code, name in labels.items() if name == reference]
    if set(levels) == {"False", "True"}:
        readings.append({"0": "False", "1": "True"}.get(reference, reference.capitalize()))
    if (found := next((one for one in readings if one in levels), None)) is None:
        raise CflstatError(
            f"{arg('reference', reference)} is not an arm of {arms.name!r}. Choose from"
            f" {listing(levels, MAX_ARMS)}."
        )
    return found


def _words(name: str) -> str:
    """Without case, punctuation, or a leading code such as '1. '."""
    return re.sub(r"^\d+ (?=\D)", "", re.sub(r"[\W_]+", " ", name.casefold()).strip())


def _named_control(levels: Sequence[str]) -> int | None:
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


def _codes(levels: tuple[str, ...], code_of: dict[str, float]) -> list[float]:
    """The number behind each level, or none if some level has none."""
    try:
        return [code_of[level] if level in code_of else float(level) for level in levels]
    except ValueError:
        return []


def _refuse_missing_codes(arms: Column, codes: list[float], labels: Labels) -> None:
    odd = (
        [] if sorted(codes) == [-1, 1] else [c for c in codes if is_sentinel(c) and c not in labels]
    )
    odd += nonresponse_codes(np.array(codes), labels)
    if odd:
        levels = [(arms.levels or ())[codes.index(code)] for code in dict.fromkeys(odd)]
        raise CflstatError(
            f"{arms.name!r} is {listing(levels)} in some rows, which looks like a code for a"
            f" missing value. Set it to missing, or read the file with it in {arg('missing')}. If"
            f" it is an arm, name the control arm with {arg('reference')}."
        )
