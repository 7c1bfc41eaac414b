from itertools import product

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cflstat as cs
from cflstat.graphs import entropy, inequalities, mutual_information, unique_information

TRIANGLE = "A -> V1; A -> V2; B -> V1; B -> V3; C -> V2; C -> V3"
V = ["V1", "V2", "V3"]


def distribution(columns, *probabilities):
    """The exact table of `columns(bits)`, for independent bits with these means."""
    rows = [
        columns(*bits) | {"p": np.prod(np.where(bits, probabilities, 1 - np.array(probabilities)))}
        for bits in product((0, 1), repeat=len(probabilities))
    ]
    return pd.DataFrame(rows)


def common_cause(noise):
    return distribution(lambda u, *e: dict(zip(V, u ^ np.array(e), strict=True)), 0.5, *[noise] * 3)


@pytest.mark.parametrize(
    ("columns", "probabilities", "expected"),
    [
        (lambda a, b: (a ^ b, a, b), (0.5, 0.5), (0, 0, 0, 1)),
        (lambda a, b: (a & b, a, b), (0.5, 0.5), (0, 0, 0.311278, 0.5)),
        (lambda a, b: (2 * a + b, a, b), (0.5, 0.5), (1, 1, 1, 1)),
        (lambda a: (a, a, a), (0.5,), (0, 0, 1, 0)),
        (lambda a, e, f: (a, a ^ e, a ^ f), (0.5, 0.1, 0.2), (0.252932, 0, 0.531004, 0.357751)),
        (
            lambda a, e, f: (a, a ^ e, 2 if f else a),
            (0.5, 0.1, 0.4),
            (0.075489, 0.144484, 0.531004, 0.212402),
        ),
    ],
)
def test_information_of_known_gates(columns, probabilities, expected):
    table = distribution(
        lambda *bits: dict(zip("YXD", columns(*bits), strict=True)), *probabilities
    )
    result = [unique_information(table, *roles, weights="p") for roles in ("YXD", "YDX")]
    result += [mutual_information(table, "Y", "X", given, weights="p") for given in ((), "D")]
    assert result == pytest.approx(expected, abs=1e-5)


def test_conditional_unique_information():
    masked = distribution(lambda a, b, e: {"Y": a ^ e, "X": a, "D": b, "E": e}, 0.5, 0.5, 0.5)
    mixed = distribution(lambda a, b, e: {"Y": (a, b)[e], "X": a, "D": b, "E": e}, 0.5, 0.5, 0.25)
    cases = [(masked, "YXDE"), (masked, "YXD"), (mixed, "YXDE"), (mixed, "YDXE"), (mixed, "YXD")]
    result = [unique_information(table, *roles, weights="p") for table, roles in cases]
    assert result == pytest.approx([1, 0, 0.75, 0.25, 0.410870], abs=1e-5)
    assert entropy(np.array([[0.25, 0.25], [0.5, 0]]), 1, 0) == pytest.approx(0.5)


def test_the_triangles_inequalities_and_their_margins():
    result = {repr(one): one for one in inequalities(TRIANGLE, V)}
    joint = result["H(V1, V2, V3) >= H(V1)/2 + H(V2)/2 + H(V3)/2"]
    single = result["H(V1) >= I(V1; V2) + I(V1; V3)"]
    margins = {
        joint: {0: 0.5, 0.02: 0.084141, 0.025444: 0},
        single: {0: 1, 0.02: 0.522776, 0.05: 0.094115, 0.1: -0.360154, 0.058428: 0},
    }
    for one, expected in margins.items():
        for noise, margin in expected.items():
            assert one.violation(common_cause(noise), weights="p") == pytest.approx(
                margin, abs=2e-5
            )
    assert single.reasons


def each(pattern, count):
    return "; ".join(pattern.replace("#", str(at + 1)) for at in range(count))


@pytest.mark.parametrize(
    ("graph", "given", "overlaps"),
    [
        (each("U -> V#", 3), [], (3, 3, 3)),
        ("U2 -> V1; U4 -> V1; U2 -> V2; U4 -> V3", [], (2, 2, 2)),
        (each("U -> V#; U# -> V#; U# -> Y", 3), [], (1, 1, 1)),
        (each("Z -> V#", 2), ["Z"], (1, 1)),
        (each("V# -> Z", 2), ["Z"], (2, 2)),
        ("V1 -> Z1 <- Y -> Z2 <- V2", ["Z1", "Z2"], (2, 2)),
        ("V1 -> Z1 <- V2; V3 -> Z2 <- V4", ["Z1", "Z2"], (2, 2, 2, 2)),
        ("V1 -> Z1 <- V2 -> Z2 <- V3 -> Z3 <- V4", ["Z1", "Z2", "Z3"], (4, 4, 4, 4)),
        (each("Z# -> V# -> V3", 2) + "; U -> V3; U -> Y -> V3", ["Z1", "Z2"], (2, 2, 2)),
    ],
)
def test_worked_examples(graph, given, overlaps):
    groups = [f"V{at + 1}" for at in range(len(overlaps))]
    # A Y that nothing is known of depends on every group.
    if "Y" not in graph:
        graph += "; " + each("V# -> Y", len(groups))
    result = inequalities(graph, [*groups, *given, "Y"], groups=groups, target="Y", given=given)
    assert overlaps in [one.overlaps for one in result]


def test_unique_information_replaces_a_term_that_would_be_wrong():
    graph = each("U# -> V#; U# -> Y; L# -> V#; L# -> Z", 2) + "; M -> Z; M -> Y"
    result = inequalities(graph, ["V1", "V2", "Y", "Z"], groups=V[:2], target="Y", given="Z")
    (one,) = (one for one in result if not one.vacuous)
    # One term may stay whole, which is stronger than the published form with UI in both.
    assert repr(one) == r"H(Y | Z) >= I(Y; V1 | Z) + UI(Y; V2 \ Z)"
    obeys = distribution(
        lambda a, b, m: {"V1": a, "V2": b, "Y": m, "Z": 2 * (a ^ m) + (b ^ m)}, *[0.5] * 3
    )
    breaks = distribution(lambda y, z: {"V1": y, "V2": y, "Y": y, "Z": z}, 0.5, 0.5)
    assert one.violation(obeys, weights="p") <= 1e-6
    assert one.violation(breaks, weights="p") == pytest.approx(1, abs=1e-5)


@settings(max_examples=60)
@given(st.integers(0, 10**6))
def test_no_inequality_fails_in_a_model_that_obeys_the_graph(seed):
    rng, hidden, nodes = np.random.default_rng(seed), 4, 8
    edges = np.triu(
        rng.random((nodes, nodes)) < np.where(np.arange(nodes) < hidden, 0.45, 0.15)[:, None], 1
    )
    cells = np.array(list(product((0, 1), repeat=nodes)))
    mass = np.ones(len(cells))
    for node in range(nodes):
        parents = cells[:, edges[:, node]]
        # Nearly deterministic nodes come closest to the bounds.
        probabilities = (
            rng.beta(0.1, 0.1, 2 ** parents.shape[1]) if parents.size else np.array([0.5])
        )
        probability = probabilities[parents @ (1 << np.arange(parents.shape[1]))]
        mass *= np.where(cells[:, node], probability, 1 - probability)
    table = pd.DataFrame(cells).assign(p=mass)
    for one in inequalities(nx.DiGraph(edges), list(map(str, range(hidden, nodes)))):
        assert one.violation(table, weights="p") < 1e-5, one


@pytest.mark.parametrize("method", ["leave-one-out", "exact"])
def test_data_refute_the_triangle_only_if_they_should(method):
    copies = common_cause(0.02).sample(1_000, weights="p", replace=True, random_state=0)
    assert cs.graph_test(TRIANGLE, copies[V], method=method).p_value < 0.01
    a, b, c = np.random.default_rng(0).integers(2, size=(3, 500))
    tight = pd.DataFrame({"V1": 2 * a + b, "V2": 2 * a + c, "V3": 2 * b + c})
    assert cs.graph_test(TRIANGLE, tight, method=method).p_value > 0.05


def test_ordinary_independences_typos_and_continuous_conditions():
    x, noise = np.random.default_rng(0).normal(size=(2, 300))
    data = pd.DataFrame({"income": x, "health": x + noise, "vote": x > 0})
    test = cs.graph_test("income -> vote <- health", data)
    assert test.tidy()["source"].to_list().count("d-separation") == 1
    assert test.p_value < 1e-6
    with pytest.warns(cs.CflstatWarning, match="Did you mean 'income'"):
        cs.graph_test("incme -> vote; incme -> health", data)
    with pytest.raises(cs.CflstatError, match="continuous"):
        cs.graph_test("health <- income -> vote", data)


def test_tied_ancestors_are_named_by_the_first_of_them():
    # A name chosen by the order of a set would differ from one process to the next.
    for first, second in ("AB", "CD", "EF", "GH", "IJ", "KL", "MN", "OP"):
        graph = f"{second} -> Z <- {first}"
        (one,) = inequalities(graph, [first, second, "Z"], groups=[first, second], given="Z")
        assert one.reasons == (f"{first} and {second} share ancestry at {first} given Z",)


def test_a_substitution_states_its_source_and_premise():
    (one,) = inequalities(TRIANGLE, V, target="V1", given=[])
    assert one.sources[:2] == ("Proposition 4", "Theorem 1")
    assert [(term.source, term.separations) for term in one.terms] == [
        ("Proposition 4", ("V1 _||_ V2 | A",)),
        ("", ()),  # V3 shares no ancestor with A, so it needs no stand-in
    ]


def test_untested_implications_say_why():
    x, y, z = np.random.default_rng(0).normal(size=(3, 50))
    data = pd.DataFrame({"x": x, "y": y, "z": z, "w": np.arange(50) % 2})
    with pytest.warns(cs.CflstatWarning) as cautions:
        test = cs.graph_test("x -> y -> z; w", data)
    assert [str(caution.message) for caution in cautions] == list(test.notes[1:])
    assert test.notes[1].startswith("Some implications are untested. 'y' is continuous")
    assert test.notes[2].startswith("Under 100 rows")
    untested = test.tidy().query("p_value.isna()")
    assert untested["reasons"].to_list() == ["untested, because y is continuous"]

    test = cs.graph_test("U -> x; U -> y", data, groups=["x", "y"], method="exact")
    assert test.tidy()["reasons"].to_list() == ["untested, because it holds for every distribution"]
    assert test.p_value == 1
    assert "No implication was found" in str(test)


def test_a_long_list_of_implications_is_cut_short_only_in_print():
    data = pd.DataFrame(np.random.default_rng(0).integers(2, size=(200, 7))).add_prefix("x")
    test = cs.graph_test("; ".join(data), data)
    assert f"tidy() has {len(test.tidy()) - 8} more." in str(test)
    assert len(test.tables()[1].rows) == 2 * len(test.tidy())
