"""No answer of a fit depends on what it was asked before."""

import numpy as np

import cflstat as cs

QUESTIONS = [
    lambda fit: fit.effects(),
    lambda fit: fit.effects("x2", by="I(x1 > 0)"),
    lambda fit: fit.heterogeneity("distribution"),
    lambda fit: fit.bootstrap(50, method="rows"),
    lambda fit: fit.heldout_labels,
    lambda fit: fit.deviations(),
    lambda fit: fit.within_test(),
    lambda fit: fit.importance(),
    lambda fit: fit.outcome_macrostates(2),
    lambda fit: fit.regularity(2),
    lambda fit: fit.switch_table(),
    lambda fit: fit.scores,
]


def answer(question, fit):
    result = question(fit)
    return (result.tidy() if hasattr(result, "tidy") else result).to_csv()


def test_questions_in_any_order_give_the_answers_of_a_fresh_fit(small):
    def fitted():
        return cs.cfl("y ~ x0 + x1", small, treatment="d", k=2)

    record, source = (fit := fitted()).record, fit.source
    alone = [answer(question, cs.Fit(record, source)) for question in QUESTIONS]
    fit = fitted()
    for at in np.random.default_rng(0).permutation(len(QUESTIONS)):
        assert answer(QUESTIONS[at], fit) == alone[at]
