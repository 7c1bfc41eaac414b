"""What gives a new row its macrostate: the covariates' encoding, a predictor and a partition.

docs/format.md defines prediction from these keys alone, and a test holds `learn` to it.
"""

import numpy as np

from cflstat._base.errors import CflstatError
from cflstat.learn.features import Covariate, Encoder, NumberCoding
from cflstat.learn.model import Grouping
from cflstat.learn.networks.network import Network
from cflstat.learn.partition import Partition
from cflstat.learn.predictors import EffectPredictor, NetworkPredictor, Predictor
from cflstat.macrostates.records import Model
from cflstat.saving.archive import Tree
from cflstat.saving.schema.values import optional, optional_tuple, tuple_of_tuples

# The constants with which `learn` predicts. A model is saved with them, and is refused if it has
# others. So to change one in `learn`, first make it a field that is read from the file.
_CONSTANTS = {
    "dummy_value": 2.0,
    "linear_limit": 3.0,
    "pattern_threshold": 1.0,
    "least_logit": -60.0,
    "bump_rate": 1.5,
    "bump_limit": 20.0,
}

# The basis functions of an effect, in the order in which `learn.sparse.basis` numbers them.
BASIS_FUNCTIONS = ("one", "line", "square", "kink", "bump", "above", "below", "level")


def write_model(model: Model) -> Tree:
    return {
        "constants": _CONSTANTS,
        "encoding": _write_encoding(model.encoder),
        "predictor": _write_predictor(model.grouping.predictor),
        "partition": _write_partition(model.grouping.partition),
    }


def read_model(tree: Tree) -> Model:
    if tree["constants"] != _CONSTANTS:
        raise _other_encoding()
    grouping = Grouping(
        predictor=_read_predictor(tree["predictor"]), partition=_read_partition(tree["partition"])
    )
    return Model(encoder=_read_encoding(tree["encoding"]), grouping=grouping)


def _other_encoding() -> CflstatError:
    return CflstatError(
        "This fit encodes its covariates otherwise than this cflstat does, so its predictions would"
        " be wrong. Open it with the version that saved it, or refit."
    )


def _write_encoding(encoder: Encoder) -> Tree:
    patterns = None
    if encoder.patterns.size:
        patterns = {"directions": encoder.patterns, "damping": encoder.damping}
    return {
        "covariates": [_write_covariate(covariate) for covariate in encoder.covariates],
        "products": encoder.products,
        "means": encoder.means,
        "patterns": patterns,
    }


def _read_encoding(tree: Tree) -> Encoder:
    patterns = tree.get("patterns") or {"directions": np.zeros((0, 0)), "damping": np.zeros(0)}
    return Encoder(
        covariates=tuple(map(_read_covariate, tree["covariates"])),
        products=tuple_of_tuples(tree["products"]),
        means=tree["means"],
        patterns=patterns["directions"],
        damping=patterns["damping"],
    )


def _coding(covariate: Covariate) -> str:
    if covariate.number is not None:
        return "number"
    return "lookup" if covariate.is_large else "dummies"


def _write_covariate(covariate: Covariate) -> Tree:
    return {
        "name": covariate.name,
        "coding": _coding(covariate),
        "levels": covariate.levels,
        "rare_levels": covariate.rare,
        "missing_dummy": covariate.has_missing,
        "number": optional(_write_number, covariate.number),
    }


def _write_number(number: NumberCoding) -> Tree:
    return {
        "centre": number.centre,
        "scale": number.scale,
        "point_masses": number.spikes,
        "quantiles": number.knots,
    }


def _read_covariate(tree: Tree) -> Covariate:
    number = None
    if (saved := tree["number"]) is not None:
        number = NumberCoding(
            centre=saved["centre"],
            scale=saved["scale"],
            spikes=saved["point_masses"],
            knots=saved["quantiles"],
            has_missing=tree["missing_dummy"],
        )
    covariate = Covariate(
        name=tree["name"],
        levels=optional_tuple(tree["levels"]),
        rare=optional_tuple(tree["rare_levels"]),
        has_missing=tree["missing_dummy"],
        number=number,
    )
    if _coding(covariate) != tree["coding"]:
        raise _other_encoding()
    return covariate


def _write_predictor(predictor: Predictor) -> Tree:
    match predictor:
        case NetworkPredictor(network=network):
            layers = zip(network.layers, network.biases, strict=True)
            return {
                "kind": "network",
                "layers": [{"weights": weights, "biases": biases} for weights, biases in layers],
                "lookup": network.lookup,
                "head_weights": predictor.head_weights,
                "linear_term": predictor.linear_slopes if predictor.linear_slopes.size else None,
            }
        case EffectPredictor():
            contrasts = zip(predictor.terms, predictor.slopes, strict=True)
            return {
                "kind": "effect",
                "contrasts": [_write_contrast(terms, slopes) for terms, slopes in contrasts],
            }
    raise TypeError("a learner of the user's has no saved form")


def _read_predictor(tree: Tree) -> Predictor:
    match tree["kind"]:
        case "network":
            network = Network(
                layers=tuple(layer["weights"] for layer in tree["layers"]),
                biases=tuple(layer["biases"] for layer in tree["layers"]),
                lookup=tree["lookup"],
            )
            linear_term = tree.get("linear_term")
            return NetworkPredictor(
                network=network,
                head_weights=tree["head_weights"],
                linear_slopes=np.zeros(0) if linear_term is None else linear_term,
            )
        case "effect":
            return EffectPredictor(
                terms=tuple(_read_terms(contrast) for contrast in tree["contrasts"]),
                slopes=tuple(contrast["coefficients"] for contrast in tree["contrasts"]),
            )
    raise ValueError("unknown kind of predictor")


def _write_contrast(terms: np.ndarray, coefficients: np.ndarray) -> Tree:
    """`terms` is terms by two factors by (input, function, location)."""
    inputs, functions, locations = np.moveaxis(terms, -1, 0)
    return {
        "inputs": inputs.astype(np.int64),
        "functions": [[BASIS_FUNCTIONS[at] for at in pair] for pair in functions.astype(int)],
        "locations": locations,
        "coefficients": coefficients,
    }


def _read_terms(contrast: Tree) -> np.ndarray:
    locations = contrast["locations"]
    numbers = [BASIS_FUNCTIONS.index(name) for pair in contrast["functions"] for name in pair]
    parts = [contrast["inputs"], np.reshape(numbers, locations.shape), locations]
    return np.stack(parts, axis=-1).astype(locations.dtype)


def _write_partition(partition: Partition) -> Tree:
    return {
        "origin": partition.origin,
        "slopes": partition.slopes,
        "intercepts": partition.offsets,
        "macrostates": partition.states,
    }


def _read_partition(tree: Tree) -> Partition:
    return Partition(
        origin=tree["origin"],
        slopes=tree["slopes"],
        offsets=tree["intercepts"],
        states=tree["macrostates"],
    )
