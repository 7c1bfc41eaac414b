"""An analysis's notes, in words."""

from collections.abc import Iterable

from cflstat._base import notes
from cflstat._base.errors import listing
from cflstat._base.spelling import arg
from cflstat.matching.account import Fate


def note_texts(given: Iterable[notes.Note]) -> tuple[str, ...]:
    return tuple(map(note_text, given))


def note_text(note: notes.Note) -> str:
    match note:
        case notes.StoredText(text):
            return text
        case notes.IncompleteRows(rows):
            return f"{rows:,} rows lack a covariate; they are kept, marked as missing."
        case notes.InterceptKept():
            return "The models always have a constant, so the formula's - 1 or + 0 changes nothing."
        case notes.RareLevels(covariates):
            return (
                f"Levels of {listing(covariates)} that under five people hold are named in no"
                " table, and count as missing where macrostates are learned."
            )
        case notes.LevelsLackAnArm(covariate, levels):
            return (
                f"Rows where {covariate!r} is {listing(levels)} lack an arm, so their effect cannot"
                " be learned from them. Merge those levels with others or remove the rows."
            )
        case notes.StaggeredAdoption(start_dates, negative_share):
            return (
                f"Adoption is staggered over {start_dates} start dates, so units already treated"
                f" serve as controls for later ones, and {negative_share:.0%} of treated rows get"
                " negative weight. If effects change with time since adoption, these estimates can"
                " be biased, even in sign, and macrostates that adopt at different dates can differ"
                " for that reason alone. Restrict the data to one adoption date and the never"
                " treated to avoid this."
            )
        case notes.RowsDrawn(drawn, None):
            return (
                f"The models learned from {drawn:,} rows drawn at random. The rules describe the"
                " rows drawn."
            )
        case notes.RowsDrawn(drawn, scored):
            return (
                f"The models learned from {drawn:,} rows drawn at random. Effects and tests use the"
                f" {scored:,} rows that are independent of those. The rules, balance, attrition and"
                " overlap describe the rows drawn."
            )

        case notes.WithheldEffectsLeftOut(overall):
            intervals = "overall intervals" if overall else "intervals"
            return f"Effects whose {intervals} are withheld take no part in this test."
        case notes.TrimmedForOverlap(share):
            return f"Overlap is poor, so it covers only the {share:.0%} of rows where arms overlap."
        case notes.TermsTested(terms):
            return (
                f"Score tests of {terms:,} slopes, steps and corners in the covariates, combined as"
                " Andrews and Ploberger's average exponential. The p-value is from a wild bootstrap"
                " (sign flips)."
            )
        case notes.IntersectionUnion():
            return (
                "These groups were learned from the effects, so p is the larger of this F test's"
                " and that of the test for any variation."
            )
        case notes.Bonferroni(tests):
            return f"The clearest of {tests} tests, with its p-value multiplied by {tests}."

        case notes.MatchedFor():
            return _matched_for(note)
        case notes.FocalRowsLost():
            return _focal_rows_lost(note)
        case notes.FewerPartners(estimand, rows, ratio):
            return (
                f"{rows:,} matched {_focal_rows(estimand)} have fewer than the {ratio} partners"
                " asked for."
            )
        case notes.SubclassesMerged(remaining, asked_for):
            return (
                f"{remaining} of {asked_for} subclasses remain after merging those that lacked an"
                " arm."
            )
        case notes.ScoresBeyondOtherArm(rows, treated):
            return (
                f"Overlap is poor: {rows:,} {'treated' if treated else 'control'} rows have scores"
                f" beyond every row of the other arm. Consider {arg('discard')}, a caliper, or"
                f" {arg('method', 'overlap')}."
            )
    raise TypeError(f"{note!r} has no wording")


def _focal_rows(estimand: str) -> str:
    return {"ATT": "treated rows", "ATC": "control rows"}.get(estimand, "rows")


def _matched_for(note: notes.MatchedFor) -> str:
    text = f"The sample was matched for the {note.estimand}."
    if note.sets_kept_whole is None:
        return text
    if note.sets_kept_whole:
        return f"{text} Rows linked by a matched set or a cluster are never split."
    units = "clusters" if note.clustered else "rows"
    return f"{text} Matched sets link too many rows to keep whole, so {units} are the units."


def _focal_rows_lost(note: notes.FocalRowsLost) -> str:
    lost = {
        Fate.OUTSIDE_SUPPORT: note.outside_support,
        Fate.NO_WEIGHT: note.without_weight,
        Fate.ONE_ARM_STRATUM: note.without_other_arm,
        Fate.NO_PARTNER: note.without_partner,
    }
    causes = ", ".join(
        f"{rows:,} {fate_text(fate, note.caliper)}" for fate, rows in lost.items() if rows
    )
    who, total = _focal_rows(note.estimand), note.matched + sum(lost.values())
    return (
        f"Only {note.matched:,} of the {total:,} {who} are matched ({causes}), so the effect is"
        f" that on the matched {who}, which may differ from the {note.estimand}."
    )


def fate_text(fate: Fate, caliper: bool) -> str:
    match fate:
        case Fate.MATCHED:
            return "matched"
        case Fate.OUTSIDE_SUPPORT:
            return "outside common support"
        case Fate.NO_WEIGHT:
            return "with no weight"
        case Fate.ONE_ARM_STRATUM:
            return "in a stratum without the other arm"
        case Fate.NO_PARTNER if caliper:
            return "with no free partner in the caliper"
        case Fate.NO_PARTNER:
            return "with no partner left"
        case Fate.NOT_NEEDED:
            return "not needed as a partner"
