"""The one place where the user's options decide the kind of study."""

from cflstat._base.errors import CflstatError
from cflstat._base.spelling import arg
from cflstat.data.study import Study
from cflstat.designs.design import Design
from cflstat.designs.experiment import Experiment
from cflstat.designs.instrument import Instrument
from cflstat.designs.observational import Matched, Observational
from cflstat.designs.panel import Panel


def design_of(study: Study) -> Design | None:
    """None without a treatment."""
    if study.treatment is None:
        return None
    randomised = study.propensity != "estimate"
    if study.absorb:
        if randomised or study.strata:
            raise CflstatError(
                f"{arg('absorb')} compares rows within fixed effects and uses no propensity. Leave"
                f" out {arg('propensity')}, and list any strata in {arg('absorb')}."
            )
        return Panel(study)
    if study.matched:
        return Matched(study)
    assignment = Experiment(study) if randomised else Observational(study)
    if study.instrument is None:
        return assignment
    return Instrument(study, assignment)
