import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from torch.nn import functional

from cflstat._base.errors import CflstatError
from cflstat._base.folds import random_folds
from cflstat.data.column import Column
from cflstat.learn.bins import Classes, bin_edges
from cflstat.learn.features import Encoder, Features
from cflstat.learn.networks import losses
from cflstat.learn.networks.schedule import Schedule
from cflstat.learn.networks.training import Trainer
from cflstat.learn.partition import cluster
from cflstat.learn.rules import find_rules
from cflstat.learn.sparse.basis import build_basis, inputs_of, shape_values, term_values
from cflstat.learn.sparse.curves import fit_curves
from cflstat.learn.sparse.selection import Selector

ROWS = 20


def encode(matrix):
    columns = [Column(str(at), values) for at, values in enumerate(matrix.T)]
    return Encoder.fit(columns).transform(columns)


def loss_pair(kind, trainer, rng):
    """A hand-written gradient, and the per-row loss that it claims to differentiate."""
    weights = rng.uniform(0.5, 2, ROWS)
    arm = np.arange(ROWS) % 4
    if kind == "class":
        codes = rng.integers(-1, 2, (ROWS, 2))
        gradient = losses.class_loss(trainer, Classes(codes, (2, 2)), weights)

        def loss(outputs):
            logits = outputs.view(ROWS, 2, 2).mT
            return functional.cross_entropy(
                logits, torch.tensor(codes), ignore_index=-1, reduction="none"
            ).sum(1)

    elif kind == "squared":
        y = rng.normal(size=ROWS)
        gradient = losses.squared_loss(trainer, y, arm[:, None] == np.arange(4), weights)

        def loss(outputs):
            means = outputs[:, 0] + outputs[range(ROWS), arm] * torch.tensor(arm > 0)
            return (means - torch.tensor(y)) ** 2 / 2

    else:
        log_likelihoods = rng.normal(size=(ROWS, 4))
        gradient = losses.boundary_loss(trainer, arm, log_likelihoods, weights)

        def loss(outputs):
            exponent = 0.1  # at the end of training
            tempered = outputs.log_softmax(1) + exponent * torch.tensor(log_likelihoods)
            return -torch.logsumexp(tempered, 1) / exponent

    return gradient, lambda outputs: torch.tensor(weights) * loss(outputs)


def random_features(rng):
    codes = np.column_stack([rng.integers(3, size=ROWS), 3 + rng.integers(2, size=ROWS)])
    return Features(rng.normal(size=(ROWS, 3)).astype("f4"), codes, plain=3, levels=5)


@pytest.mark.parametrize("kind", ["class", "squared", "boundary"])
def test_written_out_gradients_and_numpy_predictions_match_autograd(kind):
    rng = np.random.default_rng(0)
    features = random_features(rng)
    trainer = Trainer(features, np.zeros(4), 2, rng, "cpu")
    gradient, loss = loss_pair(kind, trainer, rng)
    trainer.backpropagate(torch.arange(ROWS).repeat(2, 1), gradient, 1.0)
    for member in range(2):
        twins = [p[member].double().requires_grad_() for p in trainer.parameters]
        first, second, third, lookup, *biases = twins
        signal = torch.tensor(features.dense).double() @ first.T + lookup[features.codes].sum(1)
        signal = (signal + biases[0].T).relu() @ second.T + biases[1].T
        outputs = signal.relu() @ third.T + biases[2].T
        loss(outputs).mean().backward()
        for twin, written in zip(twins, trainer.gradients, strict=True):
            np.testing.assert_allclose(written[member], twin.grad, atol=2e-6)
        predicted = trainer.network().member(member).outputs(features)
        np.testing.assert_allclose(predicted, outputs.detach(), atol=1e-6)


@pytest.mark.parametrize("kind", ["class", "squared", "boundary"])
def test_training_keeps_every_tensor_on_the_device(kind, monkeypatch):
    """torch's data-free device refuses to mix with CPU tensors, as a GPU does."""
    monkeypatch.setattr("cflstat.learn.networks.training.find_device", torch.device)
    rng = np.random.default_rng(0)
    trainer = Trainer(random_features(rng), np.zeros(4), 2, rng, "meta")
    schedule = Schedule(steps=4, batch=8, rate=0.1, lasso=0.1, decay=0.1)
    trainer.train([np.arange(ROWS)] * 2, loss_pair(kind, trainer, rng)[0], schedule)
    assert {tensor.device.type for tensor in trainer.parameters + trainer.gradients} == {"meta"}


def test_equal_frequency_and_equal_width_bins():
    values = np.arange(1.0, 101) ** 2
    assert (
        np.bincount(np.searchsorted(bin_edges(values, 4, "frequency"), values)).tolist() == [25] * 4
    )
    np.testing.assert_allclose(bin_edges(values, 3, "width"), [3334, 6667])


def test_entropy_bins_cut_where_the_groups_change():
    values = np.arange(100.0)
    assert bin_edges(values, 3, "entropy", np.digitize(values, [13, 80])).tolist() == [12, 79]


@given(st.integers(0, 999), st.floats(0.1, 0.8), st.sampled_from(["frequency", "width"]))
def test_a_point_mass_has_a_bin_to_itself(seed, share, binning):
    rng = np.random.default_rng(seed)
    values = np.where(rng.random(500) < share, 0, rng.normal(size=500))
    bins = np.searchsorted(bin_edges(values, 6, binning), values)
    assert ((bins == bins[values == 0][0]) == (values == 0)).all()


@given(st.integers(0, 999), st.integers(10, 60))
def test_deals_keep_units_whole_and_balance_arms(seed, units):
    rng = np.random.default_rng(seed)
    unit = np.repeat(np.arange(units), rng.integers(1, 5, units))
    arm = rng.integers(2, size=units)
    part = random_folds(unit, arm[unit], 5, rng)
    of_unit = part[np.unique(unit, return_index=True)[1]]
    assert (of_unit[unit] == part).all()
    assert all(np.ptp(np.bincount(of_unit[arm == one], minlength=5)) <= 1 for one in (0, 1))


@given(st.integers(0, 999), st.integers(2, 5))
def test_no_group_falls_below_the_least_share(seed, k):
    points = np.random.default_rng(seed).lognormal(0, 2, (400, 1))
    labels = cluster(points, np.ones(400), k, least_share=0.1).label(points)
    assert np.bincount(labels, minlength=k).min() >= 39


@given(arrays(float, 60, elements=st.floats(-5, 5)))
def test_basis_sums_match_the_terms_written_out(weights):
    features = encode(np.random.default_rng(0).normal(size=(60, 3)).round(1))
    basis, inputs = build_basis(features), inputs_of(features)
    written = term_values(basis.terms(np.arange(len(basis.prior))), inputs) @ weights
    np.testing.assert_allclose(
        basis.sums(shape_values(basis.shapes, inputs), weights), written, atol=1e-2
    )


def test_selection_finds_a_corner_between_grid_points():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2_000, 6))
    corner = (x[:, 1] > 0.31) * (x[:, 4] > -0.43) * 1.0
    features = encode(x)
    basis, inputs = build_basis(features), inputs_of(features)
    selector = Selector(basis, inputs, shape_values(basis.shapes, inputs), np.ones(2_000))
    terms = selector.select(2 * corner + rng.normal(size=2_000), np.ones((1, 2_000)))
    span = np.column_stack([np.ones(2_000), term_values(terms, inputs).T])
    assert np.linalg.lstsq(span, corner, rcond=None)[1] < 10  # the grid alone misplaces 150 rows


def test_rules_are_in_original_units():
    rng = np.random.default_rng(0)
    age, region = rng.integers(18, 60, 900).astype(float), rng.integers(3, size=900)
    labels = np.where(age > 30, 1 + (region == 1), 0)
    columns = [
        Column("age", age),
        Column("region", region.astype(float), ("east", "north", "west")),
    ]
    assert [rule[:2] for rule in find_rules(columns, labels, np.ones(900), 3)] == [
        (0, "age <= 30"),
        (1, "age > 30 and region is not north"),
        (2, "age > 30 and region is north"),
    ]


def test_curves_find_a_bend_ignore_noise_and_never_see_their_own_fold():
    rng, rows = np.random.default_rng(0), 20_000
    x, fold = rng.normal(size=(rows, 3)).astype(np.float32), np.arange(rows) % 5
    features, truth = Features(x, np.zeros((rows, 0), np.int64), 3, 0), np.sin(2 * x[:, 0])
    outcome = truth + rng.normal(size=rows) + 100 * (fold == 0) * x[:, 1]
    curves = fit_curves(features, outcome, np.ones(rows), fold)
    assert [curve.column for curve in curves.by_fold[0]] == [0]
    assert np.std(curves(0, features)[:, 0] - truth) < 0.06


def test_too_many_dummies_are_refused_before_they_are_written_out():
    rows = 20_000
    features = Features(np.zeros((rows, 0), "f4"), np.zeros((rows, 1), np.int64), 0, 5_000)
    with pytest.raises(CflstatError, match="5,000 dummies written out for 20,000 rows"):
        features.matrix()
    assert features.matrix(is_sparse=True).shape == (rows, 5_000)
