"""What goes wrong without each margin of `cflstat.infer.margins`: per cent, with and without it."""

import re
from unittest.mock import patch

import numpy as np
from common import arguments, covered, header, percent, rejects, repeat, row
from generator import draw_experiment
from observational import FORMULA, observe
from studies import Design, simulate

import cflstat as cs


def fit_and_effect(seed, target, **levels):
    study = draw_experiment(seed, effect="constant", **levels)
    fit = cs.cfl(study.formula, study.data, target=target, seed=seed, **study.options)
    return fit, np.repeat(study.effects[0], fit.k)


def coverage_with_sixteen_clusters(seed):
    design = Design(400, clusters=16, treated=1e-9, options={"propensity": "design"})
    study = simulate(design, np.random.default_rng([seed, 6]))
    study.data["d"] = study.data["site"] % 2  # eight clusters in each arm, and no effect
    fit = cs.cfl("y ~ x0 + x1 + x2", study.data, seed=seed, **study.options)
    return covered(fit.effects().tidy(), 0).mean()


def coverage_of_learned_effects(seed):
    fit, effect = fit_and_effect(seed, "effect", rows=600)
    return covered(fit.effects().tidy(), effect).mean()


def false_alarms_between_learned_effects(seed):
    return rejects(fit_and_effect(seed, "effect", rows=600)[0].interaction_test())


def coverage_after_mahalanobis_matching(seed):
    data = observe(1_000, np.random.default_rng([seed, 5]), 0, 0.5)
    return covered(cs.match(FORMULA, data, distance="mahalanobis").effect("y").tidy(), 1).mean()


# For each margin: what measures the need, and what stands in for the margin when it is left out.
CASES = {
    "degrees_of_freedom": (
        coverage_with_sixteen_clusters,
        lambda mass: np.full(mass.shape[1], 1e6),
    ),
    "label_error": (coverage_of_learned_effects, lambda inside, outside: np.zeros(len(inside))),
    "intersection_union": (false_alarms_between_learned_effects, lambda between, anywhere: between),
    "remaining_bias": (
        coverage_after_mahalanobis_matching,
        lambda gap, influence: np.zeros(len(gap)),
    ),
}


def run(margin, measure, stand_in, seed):
    with patch(f"cflstat.infer.margins.{margin}", stand_in):
        without = measure(seed)
    return {"with": measure(seed), "without": without}


if __name__ == "__main__":
    options = arguments(__doc__, runs=400, first_seed=400_000)
    header("Margin", "Measure", "With", "Without")
    for name, case in CASES.items():
        if re.search(options.only, name):
            shares = repeat(run, options.seeds, name, *case).mean()
            row(f"`{name}`", case[0].__name__.replace("_", " "), *map(percent, shares))
