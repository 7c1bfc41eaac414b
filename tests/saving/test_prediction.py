"""A saved model means what docs/format.md says: here that is written out, from the file alone.

If `learn` changes so that these fail, old files would predict otherwise. That needs a new format.
"""

import io
from itertools import product

import numpy as np
import pytest
from scipy.special import softmax

from cflstat.data.table import Table
from cflstat.saving import archive, storage
from cflstat.saving.schema.model import BASIS_FUNCTIONS, read_model


def saved_model(fit):
    state = storage.dumps(storage.storable(fit.record, True, True))
    with archive.opened(io.BytesIO(state), "It") as saved:
        return saved.tree()["fit"]["model"]


def coded_values(covariate, column):
    if covariate["levels"] is None:
        return column.values
    positions = {level: at for at, level in enumerate(covariate["levels"])}
    return np.array([positions.get(level, np.nan) for level in column.series()], float)


def standardised(x, number, limit):
    z = np.nan_to_num((x - number["centre"]) / number["scale"])
    excess = np.maximum(abs(z) - limit, 0)
    return np.where(excess > 0, np.sign(z) * (limit + np.log(1 + excess)), z)


def ranked(x, quantiles):
    distinct = np.unique(quantiles)
    positions = [(quantiles < one).sum() + (quantiles == one).sum() / 2 for one in distinct]
    return np.nan_to_num(12**0.5 * (np.interp(x, distinct, positions) / len(quantiles) - 0.5))


def inputs_and_codes(model, columns):
    """Steps 1 to 6. The codes are a list with an array for each looked-up covariate."""
    constants, encoding = model["constants"], model["encoding"]
    dummy = constants["dummy_value"]
    plain, derived, codes, by_covariate, next_code = [], [], [], {}, 0
    for at, (covariate, column) in enumerate(zip(encoding["covariates"], columns, strict=True)):
        x, number = coded_values(covariate, column), covariate["number"]
        if covariate["coding"] == "lookup":
            codes.append(next_code + np.where(np.isnan(x), 0, x + 1).astype(int))
            next_code += 1 + len(covariate["levels"])
            continue
        if covariate["coding"] == "dummies":
            by_covariate[at] = [dummy * (x == level) for level in range(len(covariate["levels"]))]
        else:
            by_covariate[at] = [standardised(x, number, constants["linear_limit"])]
            derived += [dummy * (x == value) for value in number["point_masses"]]
            if len(number["quantiles"]):
                derived.append(ranked(x, number["quantiles"]))
        plain += by_covariate[at]
        if covariate["missing_dummy"]:
            plain.append(dummy * np.isnan(x))
    for positions in encoding["products"]:
        combinations = product(*(by_covariate[at] for at in positions))
        plain += [np.prod(combination, axis=0) for combination in combinations]

    inputs = np.float32(plain + derived).T - np.float32(encoding["means"])
    if patterns := encoding.get("patterns"):
        projections = inputs[:, : len(plain)] @ patterns["directions"]
        inputs[:, : len(plain)] *= np.float32(patterns["damping"])
        detectors = np.maximum(projections - constants["pattern_threshold"], 0)
        inputs = np.hstack([inputs, np.float32(detectors)])
    return inputs, codes


def network_points(model, inputs, codes):
    predictor, least_logit = model["predictor"], model["constants"]["least_logit"]
    first, *others = predictor["layers"]
    heads, probabilities = len(predictor["head_weights"]), []
    for member, lookup in enumerate(predictor["lookup"]):
        outputs = inputs @ first["weights"][member].T + first["biases"][member].T
        outputs = outputs + sum(lookup[code] for code in codes)
        for layer in others:
            outputs = (
                np.maximum(outputs, 0) @ layer["weights"][member].T + layer["biases"][member].T
            )
        logits = outputs.reshape(len(inputs), heads, -1)
        logits = np.maximum(logits - logits.max(axis=2, keepdims=True), least_logit)
        probabilities.append(softmax(logits, axis=2))
    points = np.sqrt(np.mean(probabilities, axis=0))
    if (slopes := predictor.get("linear_term")) is not None:
        width = len(slopes) - predictor["lookup"].shape[1]
        linear = inputs[:, :width] @ slopes[:width] + sum(slopes[width + code] for code in codes)
        points = points + linear.reshape(points.shape)
    return (points * np.sqrt(predictor["head_weights"])[:, None]).reshape(len(inputs), -1)


def effect_points(model, inputs, codes):
    rate, limit = model["constants"]["bump_rate"], model["constants"]["bump_limit"]
    functions = {
        "one": lambda x, a: np.ones_like(x),
        "line": lambda x, a: x,
        "square": lambda x, a: x**2,
        "kink": lambda x, a: abs(x - a),
        "bump": lambda x, a: np.exp(-rate * np.minimum((x - a) ** 2, limit)),
        "above": lambda x, a: x > a,
        "below": lambda x, a: x <= a,
        "level": lambda x, a: x == a,
    }
    columns, points = [*inputs.T, *codes], []
    for contrast in model["predictor"]["contrasts"]:
        total = np.zeros(len(inputs))
        for term, coefficient in enumerate(contrast["coefficients"]):
            first, second = (
                functions[name](columns[at], location)
                for name, at, location in zip(
                    contrast["functions"][term],
                    contrast["inputs"][term],
                    contrast["locations"][term],
                    strict=True,
                )
            )
            total += coefficient * first * second
        points.append(total)
    return np.column_stack(points)


@pytest.fixture(scope="module")
def new_rows(people):
    """With values far beyond those of the fit, and missing ones where it had none."""
    data = people.copy()
    data.loc[:9, ["x", "income"]] *= 50
    data.loc[10:14, ["v", "town", "firm"]] = None
    return data


def columns_of(fit, data):
    return fit.record.settings.formula.covariate_columns(Table(data))


@pytest.mark.parametrize("name", ["no treatment", "effect", "experiment", "dask"])
def test_the_documented_steps_give_the_predictions(fits, new_rows, name):
    fit = fits[name]
    model, columns = saved_model(fit), columns_of(fit, new_rows)
    inputs, codes = inputs_and_codes(model, columns)
    features = fit.record.model.encoder.transform(columns)
    np.testing.assert_allclose(features.dense, inputs, rtol=1e-5, atol=1e-5)
    assert features.codes.T.tolist() == [code.tolist() for code in codes]

    points_of = {"network": network_points, "effect": effect_points}[model["predictor"]["kind"]]
    points = points_of(model, features.dense, codes)
    embedded = fit.record.model.grouping.predictor.embed(features)
    np.testing.assert_allclose(embedded, points, atol=1e-5)

    partition = model["partition"]
    scores = (embedded - partition["origin"]) @ partition["slopes"] + partition["intercepts"]
    labels = partition["macrostates"][scores.argmax(axis=1)] + 1
    assert fit.predict(new_rows).to_list() == labels.tolist()


def test_those_fits_use_every_kind_of_input(fits):
    encoding = saved_model(fits["no treatment"])["encoding"]
    covariates = {covariate["name"]: covariate for covariate in encoding["covariates"]}
    codings = [covariates[name]["coding"] for name in ("grade", "town", "firm", "school")]
    assert codings == ["number", "dummies", "lookup", "lookup"]
    assert covariates["job"]["missing_dummy"]
    assert covariates["job"]["rare_levels"] == ["Astronaut"]
    assert covariates["income"]["missing_dummy"]
    assert covariates["income"]["number"]["point_masses"].size
    assert covariates["income"]["number"]["quantiles"].size
    assert len(encoding["products"]) == 2
    assert encoding["patterns"] is not None


@pytest.mark.parametrize("function", BASIS_FUNCTIONS)
def test_each_basis_function_is_as_documented(fits, new_rows, function):
    model, columns = saved_model(fits["effect"]), columns_of(fits["effect"], new_rows)
    inputs, codes = inputs_and_codes(model, columns)
    at, location = (inputs.shape[1] + 1, 40) if function == "level" else (0, 0.25)
    model["predictor"]["contrasts"] = [
        {
            "inputs": np.array([[at, 0]]),
            "functions": [[function, "one"]],
            "locations": np.float32([[location, 0]]),
            "coefficients": np.array([2.0]),
        }
    ]
    loaded, expected = read_model(model), effect_points(model, inputs, codes)
    assert expected.any()
    embedded = loaded.grouping.predictor.embed(loaded.encoder.transform(columns))
    np.testing.assert_allclose(embedded, expected, rtol=1e-4)


def test_a_model_may_lack_its_patterns_and_its_linear_term(fits, new_rows):
    fit = fits["experiment"]
    model, columns = saved_model(fit), columns_of(fit, new_rows)
    del model["encoding"]["patterns"], model["predictor"]["linear_term"]
    loaded = read_model(model)
    embedded = loaded.grouping.predictor.embed(loaded.encoder.transform(columns))
    expected = network_points(model, *inputs_and_codes(model, columns))
    np.testing.assert_allclose(embedded, expected, atol=1e-5)
