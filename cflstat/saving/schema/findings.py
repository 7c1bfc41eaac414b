"""The estimates, tests and diagnostics of a fit that has a treatment."""

from cflstat.infer.covariance import VcovEstimate
from cflstat.infer.hypotheses import Statistic
from cflstat.infer.layout import Layout
from cflstat.infer.population import GroupEffects
from cflstat.macrostates.records import Findings
from cflstat.saving.archive import Tree
from cflstat.saving.schema.notes import read_note, read_reason, write_note, write_reason
from cflstat.saving.schema.values import optional, read_frame, write_frame


def write_findings(findings: Findings) -> Tree:
    vcov_types = None
    if findings.vcov_kinds is not None:
        by_macrostate, overall = findings.vcov_kinds
        vcov_types = {"by_macrostate": by_macrostate, "overall": overall}
    return {
        "outcomes": findings.layout.outcomes,
        "arms": findings.layout.arms,
        "macrostates": findings.layout.groups,
        "estimand": findings.estimand,
        "by_macrostate": [
            _write_group_effects(estimand, effects)
            for estimand, effects in findings.by_macrostate.items()
        ],
        "overall": [
            {"estimand": estimand, "effects": _write_estimates(effects)}
            for estimand, effects in findings.overall.items()
        ],
        "heterogeneity_test": _write_test(findings.heterogeneity),
        "interaction_test": _write_test(findings.interaction),
        "diagnostics": write_frame(findings.diagnostics),
        "balance": write_frame(findings.balance),
        "overlap": optional(write_frame, findings.overlap),
        "label_agreement": findings.agreement,
        "vcov_types": vcov_types,
        "small_strata": findings.small_strata,
        "learning_rows": findings.learned_on,
        "from_format_1": findings.from_release_0_1,
    }


def read_findings(tree: Tree) -> Findings:
    layout = Layout(
        outcomes=tuple(tree["outcomes"]), arms=tuple(tree["arms"]), groups=tree["macrostates"]
    )
    vcov_kinds = None
    if (types := tree["vcov_types"]) is not None:
        vcov_kinds = (types["by_macrostate"], types["overall"])
    return Findings(
        layout=layout,
        estimand=tree["estimand"],
        by_macrostate={one["estimand"]: _read_group_effects(one) for one in tree["by_macrostate"]},
        overall={one["estimand"]: _read_estimates(one["effects"]) for one in tree["overall"]},
        heterogeneity=_read_test(tree["heterogeneity_test"]),
        interaction=_read_test(tree["interaction_test"]),
        diagnostics=read_frame(tree["diagnostics"]),
        balance=read_frame(tree["balance"]),
        overlap=optional(read_frame, tree["overlap"]),
        agreement=tree["label_agreement"],
        vcov_kinds=vcov_kinds,
        small_strata=tree["small_strata"],
        learned_on=tree["learning_rows"],
        from_release_0_1=tree["from_format_1"],
    )


def _write_group_effects(estimand: str, in_groups: GroupEffects) -> Tree:
    return {
        "estimand": estimand,
        "effects": _write_estimates(in_groups.effects),
        "shares": in_groups.shares,
        "control_means": in_groups.control_means,
    }


def _read_group_effects(tree: Tree) -> GroupEffects:
    return GroupEffects(
        effects=_read_estimates(tree["effects"]),
        shares=tree["shares"],
        control_means=tree["control_means"],
    )


def _write_estimates(estimates: VcovEstimate) -> Tree:
    return {
        "estimate": estimates.estimate,
        "vcov": estimates.vcov,
        "df": estimates.df,
        "variance_correlation": estimates.variance_correlation,
        "withheld": [optional(write_reason, reason) for reason in estimates.withheld],
    }


def _read_estimates(tree: Tree) -> VcovEstimate:
    return VcovEstimate(
        estimate=tree["estimate"],
        vcov=tree["vcov"],
        df=tree["df"],
        variance_correlation=tree["variance_correlation"],
        withheld=tuple(optional(read_reason, reason) for reason in tree["withheld"]),
    )


def _write_test(test: Statistic) -> Tree:
    return {
        "method": test.method,
        "statistic": test.value,
        "p_value": test.p_value,
        "df": test.df,
        "withheld": optional(write_reason, test.withheld),
        "notes": [write_note(note) for note in test.notes],
    }


def _read_test(tree: Tree) -> Statistic:
    return Statistic(
        method=tree["method"],
        value=tree["statistic"],
        p_value=tree["p_value"],
        df=tuple(tree["df"]),
        withheld=optional(read_reason, tree["withheld"]),
        notes=tuple(map(read_note, tree["notes"])),
    )
