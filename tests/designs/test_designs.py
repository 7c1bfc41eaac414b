"""What every design must keep to, so that every question can be written once on its scores."""

import numpy as np
import pytest

import cflstat as cs
from cflstat.designs.design import Assumption, Design
from cflstat.designs.experiment import Experiment
from cflstat.designs.instrument import Instrument
from cflstat.designs.observational import Matched, Observational
from cflstat.designs.panel import Panel
from cflstat.report.designs import assumption_text
from tests.conftest import make_trial

EFFECT = 1.5
OPTIONS = {
    Experiment: {"treatment": "d", "propensity": "design"},
    Observational: {"treatment": "d"},
    Instrument: {"treatment": "d", "instrument": "z", "propensity": "design"},
    Panel: {"treatment": "d", "absorb": ["unit", "wave"]},
    Matched: {},
}


@pytest.fixture(scope="module", params=OPTIONS, ids=lambda design: design.__name__)
def fit(request):
    data, rng = make_trial(900), np.random.default_rng(1)
    data["z"] = np.where(rng.random(len(data)) < 0.8, data["d"], 1 - data["d"])
    data["y"] = data["x0"] + EFFECT * data["d"] + rng.normal(size=len(data))
    data["unit"], data["wave"] = data.index // 2, data.index % 2
    if request.param is Panel:
        data["d"] = data["wave"] * (data["unit"] % 2)
        data["y"] = data["x0"] + EFFECT * data["d"] + rng.normal(size=len(data))
    if request.param is Matched:
        data = cs.match("d ~ x0 + x1", data, method="ipw", estimand="ATE")
    fit = cs.cfl("y ~ x0 + x1", data, k=2, **OPTIONS[request.param])
    assert type(fit.record.settings.design) is request.param
    return fit


def descendants(kind):
    return {one for child in kind.__subclasses__() for one in (child, *descendants(child))}


def test_the_contract_covers_every_design():
    assert {one for one in descendants(Design) if not one.__abstractmethods__} == set(OPTIONS)


def test_each_moment_gives_the_overall_effect_that_is_printed(fit):
    scores, weights = fit.record.rows.scores, fit.record.rows.sample.weights
    for name in fit.record.settings.design.estimands:
        moment, printed = scores.moment(0, 1, name), fit.record.findings.overall[name]
        ratio = weights @ moment.numerator / (weights @ moment.denominator)
        assert ratio == pytest.approx(printed.estimate[0])
        assert abs(ratio - EFFECT) < 3 * printed.std_error[0]
        assert scores.denominator(1, name) == pytest.approx(moment.denominator)
        assert (scores.population(1, name) >= 0).all()


def test_weights_fall_on_the_rows_that_they_are_for(fit):
    scores, sample = fit.record.rows.scores, fit.record.rows.sample
    estimand = fit.record.findings.estimand
    for side in (0, 1):
        weighted = scores.balancing_weights(1, side, estimand) > 0
        assert (weighted == (sample.assigned == side)).all()
    assert ((scores.control_weights(1, estimand) > 0) == (sample.arm == 0)).all()


def test_a_design_states_its_assumptions_in_the_report(fit):
    design = fit.record.settings.design
    assert design.default_estimand in design.estimands
    page = fit.page().decode()
    stated = {one for one in Assumption if assumption_text(one, design.study) in page}
    assert stated == set(design.assumptions)
