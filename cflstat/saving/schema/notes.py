"""Notes, and reasons for withholding. A file holds their kinds and facts, not their wording."""

from cflstat._base import notes
from cflstat._base.notes import Note
from cflstat._base.reasons import Cause, Reason
from cflstat.saving.archive import Tree
from cflstat.saving.schema.values import named_by

CAUSES = {
    Cause.SMALL_ARM: "small_arm",
    Cause.SMALL_MATCHED_ARM: "small_matched_arm",
    Cause.ARM_IN_ONE_UNIT: "arm_in_one_unit",
    Cause.RARE_OUTCOME: "rare_outcome",
    Cause.POOR_OVERLAP: "poor_overlap",
    Cause.WEAK_INSTRUMENT: "weak_instrument",
    Cause.DISCLOSURE: "disclosure",
    Cause.NO_ROWS: "no_rows",
    Cause.NO_HELD_OUT_ROWS: "no_held_out_rows",
    Cause.ONE_OR_TWO_UNITS: "one_or_two_units",
    Cause.NO_VARIATION: "no_variation",
    Cause.MEAN_NOT_POSITIVE: "mean_not_positive",
    Cause.THIN_TAIL: "thin_tail",
    Cause.TIED_QUANTILE: "tied_quantile",
    Cause.ARMS_NOT_COMPARABLE: "arms_not_comparable",
    Cause.COLLINEAR_TERM: "collinear_term",
    Cause.LEVERAGE_OF_ONE: "leverage_of_one",
    Cause.TOO_FEW_UNITS: "too_few_units",
    Cause.TOO_MANY_COMPARISONS: "too_many_comparisons",
    Cause.TOO_FEW_GROUPS: "too_few_groups",
    Cause.NOTHING_VARIES: "nothing_varies",
    Cause.STORED_TEXT: "stored_text",
}


def write_reason(reason: Reason) -> Tree:
    return {"cause": CAUSES[reason.cause], "value": reason.value, "detail": reason.detail}


def read_reason(tree: Tree) -> Reason:
    return Reason(named_by(CAUSES, tree["cause"]), value=tree["value"], detail=tree["detail"])


def write_note(note: Note) -> Tree:
    match note:
        case notes.StoredText():
            return {"kind": "stored_text", "text": note.text}
        case notes.IncompleteRows():
            return {"kind": "incomplete_rows", "rows": note.rows}
        case notes.InterceptKept():
            return {"kind": "intercept_kept"}
        case notes.RareLevels():
            return {"kind": "rare_levels", "covariates": note.covariates}
        case notes.LevelsLackAnArm():
            return {
                "kind": "levels_lack_an_arm",
                "covariate": note.covariate,
                "levels": note.levels,
            }
        case notes.StaggeredAdoption():
            return {
                "kind": "staggered_adoption",
                "start_dates": note.start_dates,
                "negative_share": note.negative_share,
            }
        case notes.RowsDrawn():
            return {"kind": "rows_drawn", "drawn": note.drawn, "scored": note.scored}
        case notes.WithheldEffectsLeftOut():
            return {"kind": "withheld_effects_left_out", "overall": note.overall}
        case notes.TrimmedForOverlap():
            return {"kind": "trimmed_for_overlap", "kept_share": note.kept_share}
        case notes.TermsTested():
            return {"kind": "terms_tested", "terms": note.terms}
        case notes.IntersectionUnion():
            return {"kind": "intersection_union"}
        case notes.Bonferroni():
            return {"kind": "bonferroni", "tests": note.tests}
        case notes.MatchedFor():
            return {
                "kind": "matched_for",
                "estimand": note.estimand,
                "sets_kept_whole": note.sets_kept_whole,
                "clustered": note.clustered,
            }
        case notes.FocalRowsLost():
            return {
                "kind": "focal_rows_lost",
                "estimand": note.estimand,
                "matched": note.matched,
                "outside_support": note.outside_support,
                "without_weight": note.without_weight,
                "without_other_arm": note.without_other_arm,
                "without_partner": note.without_partner,
                "caliper": note.caliper,
            }
        case notes.FewerPartners():
            return {
                "kind": "fewer_partners",
                "estimand": note.estimand,
                "rows": note.rows,
                "ratio": note.ratio,
            }
        case notes.SubclassesMerged():
            return {
                "kind": "subclasses_merged",
                "remaining": note.remaining,
                "asked_for": note.asked_for,
            }
        case notes.ScoresBeyondOtherArm():
            return {"kind": "scores_beyond_other_arm", "rows": note.rows, "treated": note.treated}
    raise TypeError(f"{note!r} has no saved form")


def read_note(tree: Tree) -> Note:
    match tree["kind"]:
        case "stored_text":
            return notes.StoredText(text=tree["text"])
        case "incomplete_rows":
            return notes.IncompleteRows(rows=tree["rows"])
        case "intercept_kept":
            return notes.InterceptKept()
        case "rare_levels":
            return notes.RareLevels(covariates=tuple(tree["covariates"]))
        case "levels_lack_an_arm":
            return notes.LevelsLackAnArm(covariate=tree["covariate"], levels=tuple(tree["levels"]))
        case "staggered_adoption":
            return notes.StaggeredAdoption(
                start_dates=tree["start_dates"], negative_share=tree["negative_share"]
            )
        case "rows_drawn":
            return notes.RowsDrawn(drawn=tree["drawn"], scored=tree["scored"])
        case "withheld_effects_left_out":
            return notes.WithheldEffectsLeftOut(overall=tree["overall"])
        case "trimmed_for_overlap":
            return notes.TrimmedForOverlap(kept_share=tree["kept_share"])
        case "terms_tested":
            return notes.TermsTested(terms=tree["terms"])
        case "intersection_union":
            return notes.IntersectionUnion()
        case "bonferroni":
            return notes.Bonferroni(tests=tree["tests"])
        case "matched_for":
            return notes.MatchedFor(
                estimand=tree["estimand"],
                sets_kept_whole=tree["sets_kept_whole"],
                clustered=tree["clustered"],
            )
        case "focal_rows_lost":
            return notes.FocalRowsLost(
                estimand=tree["estimand"],
                matched=tree["matched"],
                outside_support=tree["outside_support"],
                without_weight=tree["without_weight"],
                without_other_arm=tree["without_other_arm"],
                without_partner=tree["without_partner"],
                caliper=tree["caliper"],
            )
        case "fewer_partners":
            return notes.FewerPartners(
                estimand=tree["estimand"], rows=tree["rows"], ratio=tree["ratio"]
            )
        case "subclasses_merged":
            return notes.SubclassesMerged(remaining=tree["remaining"], asked_for=tree["asked_for"])
        case "scores_beyond_other_arm":
            return notes.ScoresBeyondOtherArm(rows=tree["rows"], treated=tree["treated"])
    raise ValueError("unknown kind of note")
