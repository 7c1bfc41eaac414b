"""What each row's scores are computed from, for each kind of design."""

from cflstat.designs.instrument import InstrumentScores
from cflstat.designs.panel import PanelScores
from cflstat.infer.scores import AipwScores, Residuals, Scores
from cflstat.saving.archive import Tree


def write_scores(scores: Scores) -> Tree:
    match scores:
        case AipwScores():
            return _write_aipw(scores)
        case InstrumentScores():
            return {
                "kind": "instrument",
                "reduced_form": _write_aipw(scores.reduced_form),
                "first_stage": _write_aipw(scores.uptake),
            }
        case PanelScores():
            return {
                "kind": "panel",
                "outcomes": scores.outcomes,
                "assignment": scores.assigned,
                "treatment": scores.taken,
                "instrumented": scores.instrumented,
                "residuals": [_write_residuals(residuals) for residuals in scores.within],
            }
    raise TypeError("these scores have no saved form")


def read_scores(tree: Tree) -> Scores:
    match tree["kind"]:
        case "aipw":
            return _read_aipw(tree)
        case "instrument":
            return InstrumentScores(
                reduced_form=_read_aipw(tree["reduced_form"]),
                uptake=_read_aipw(tree["first_stage"]),
            )
        case "panel":
            return PanelScores(
                outcomes=tree["outcomes"],
                assigned=tree["assignment"],
                taken=tree["treatment"],
                instrumented=tree["instrumented"],
                within=tuple(map(_read_residuals, tree["residuals"])),
            )
    raise ValueError("unknown kind of scores")


def _write_aipw(scores: AipwScores) -> Tree:
    return {
        "kind": "aipw",
        "outcomes": scores.outcomes,
        "conditional_means": scores.means,
        "assignment": scores.assigned,
        "propensity": scores.propensity,
        "propensity_known": scores.known,
        "small_strata": scores.blocked,
    }


def _read_aipw(tree: Tree) -> AipwScores:
    return AipwScores(
        outcomes=tree["outcomes"],
        means=tree["conditional_means"],
        assigned=tree["assignment"],
        propensity=tree["propensity"],
        known=tree["propensity_known"],
        blocked=tree["small_strata"],
    )


def _write_residuals(residuals: Residuals) -> Tree:
    return {
        "assignment": residuals.assignment,
        "treatment": residuals.treatment,
        "outcome": residuals.outcome,
    }


def _read_residuals(tree: Tree) -> Residuals:
    return Residuals(
        assignment=tree["assignment"], treatment=tree["treatment"], outcome=tree["outcome"]
    )
