from itertools import permutations

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import cflstat as cs
from cflstat.graphs.parsing import as_dag
from cflstat.graphs.separation import distinct, equivalence_class
from cflstat.learn.networks.training import torch

seeds = st.integers(0, 10**6)
TRUTH = "a -> c; b -> c; c -> d; e -> f"


def random_dag(seed, nodes):
    rng = np.random.default_rng(seed)
    order = rng.permutation(nodes)
    return np.triu(rng.random((nodes, nodes)) < 0.4, 1)[np.ix_(order, order)]


@pytest.fixture(scope="module")
def data():
    a, b, c, d, e, f = np.random.default_rng(0).normal(size=(6, 1_000))
    return pd.DataFrame({"a": a, "b": b, "c": a + b + c, "d": a + b + c + d, "e": e, "f": e + f})


@given(seeds)
def test_separations_agree_with_networkx_and_with_hard_soft_scores(seed):
    dag = random_dag(seed, 6)
    (plain, given_one), graph = cs.graphs.d_separations(dag), nx.DiGraph(dag)
    for x, y, z in permutations(range(6), 3):
        assert plain[x, y] == nx.is_d_separator(graph, x, y, set())
        assert given_one[z, x, y] == nx.is_d_separator(graph, x, y, z)
    real = distinct(6)[:-1]
    for form in ("tight", "paper"):
        scores = cs.graphs.soft_scores(1.0 * dag, 0, form=form)
        np.testing.assert_array_equal(scores.separated_given.exp().numpy()[real], given_one[real])
        np.testing.assert_array_equal(scores.connected_given.exp().numpy()[real], ~given_one[real])


@given(seeds)
def test_the_equivalence_class_is_the_union_of_equivalent_dags(seed):
    dag = random_dag(seed, 5)
    joined = dag | dag.T

    def colliders(one):
        return {
            (a, c, b)
            for a, b, c in permutations(range(5), 3)
            if one[a, c] & one[b, c] & ~joined[a, b]
        }

    candidates = (joined & np.less.outer(rank, rank) for rank in permutations(range(5)))
    equivalent = [one for one in candidates if colliders(one) == colliders(dag)]
    np.testing.assert_array_equal(equivalence_class(dag), np.any(equivalent, axis=0))


def test_worked_values():
    result = cs.graphs.compare("0 -> 2; 1 -> 2; 2 -> 3", "0 -> 2; 2 -> 1; 2 -> 3")
    assert result == pytest.approx({"ci_mcc": 0.6, "shd": 3})
    edges = torch.tensor([[0, 0.8, 0.1], [0, 0, 0.5], [0, 0, 0]], dtype=torch.float64)
    expected = {
        "paper": [0.04, 0.405, 0.10125, 0.25, 0.6561, 0.00405],
        "tight": [0.2, 0.45, 0.225, 0.5, 0.81, 0.09],
    }

    def listed(plain, given):
        picked = [
            plain[0, 1],
            plain[0, 2],
            plain[1, 2],
            given[0, 1, 2],
            given[1, 0, 2],
            given[2, 0, 1],
        ]
        return torch.stack(picked).exp()

    for form, separated in expected.items():
        scores = cs.graphs.soft_scores(edges, 0, form=form)
        np.testing.assert_allclose(listed(*scores[2:]), separated)
        np.testing.assert_allclose(listed(*scores[:2]), [0.8, 0.4, 0.5, 0.5, 0.1, 0.8])


def test_soft_scores_are_batched_and_differentiable():
    logits = torch.tensor(np.random.default_rng(0).normal(size=(2, 3, 3)), requires_grad=True)
    assert torch.autograd.gradcheck(
        lambda one: cs.graphs.soft_scores(one, 0.1, logits=True).connected_given[:, 2, 0, 1], logits
    )


def test_independence_tests_agree_with_scipy(data):
    frame = data.assign(u=data["e"] > 0, v=pd.cut(data["a"], 3), w=data["b"] > 0)
    result = cs.graphs.independence_tests(frame).set_index(["x", "y", "given"])["p_value"]
    residuals = [
        data[name] - np.polyval(np.polyfit(data["c"], data[name], 1), data["c"]) for name in "ad"
    ]
    assert result["a", "d", "c"] == pytest.approx(stats.pearsonr(*residuals).pvalue, rel=0.01)
    tables = [pd.crosstab(part["u"], part["v"]) for _, part in frame.groupby("w")]
    statistic = sum(stats.chi2_contingency(table).statistic for table in tables)
    assert result["u", "v", "w"] == pytest.approx(stats.chi2.sf(statistic, 4), rel=1e-4)
    groups = [part for _, part in frame.groupby("v", observed=True)["e"]]
    assert result["e", "v", ""] == pytest.approx(stats.f_oneway(*groups).pvalue, rel=0.01)


@pytest.mark.parametrize("method", ["hybrid", "gradient", "langevin"])
def test_each_search_finds_a_clear_graph(data, method):
    graph = cs.discover(data, method=method)
    assert cs.graphs.compare(graph, TRUTH)["shd"] == 0
    assert [set(edge) for edge in graph.undecided] == [{"e", "f"}]


def test_knowledge_is_obeyed(data):
    graph = cs.discover(data, tiers=["f", "e"], required="a -> e", forbidden=[("c", "d")])
    assert {("f", "e"), ("a", "e")} <= set(graph.edges) - set(graph.undecided)
    assert ("c", "d") not in graph.edges
    with pytest.raises(cs.CflstatError, match="required, but is forbidden"):
        cs.discover(data, tiers=["a", "b"], required="b -> a")


def test_bootstrap_exports_and_plot(data):
    graph = cs.discover(data.rename(columns={"a": 'say "a" -> b'}), bootstrap=5)
    table = graph.tidy().query("edge != 'absent'")
    assert (table["frequency"] == 1).all()
    assert set(as_dag(graph.to_dagitty()).edges) == set(graph.to_networkx().edges)
    assert graph.to_dot().count("dir=none") == 1
    assert {text.get_text() for text in graph.plot().axes[0].texts} >= set(graph.nodes)


def test_macrostates_are_nodes_only_if_learned_on_other_rows(data):
    graph = cs.discover(data.drop(columns="d"), macrostates={"m": "c ~ a + b"})
    assert {frozenset(edge) for edge in graph.edges} == {frozenset("mc"), frozenset("ef")}
    assert "used to learn macrostates" in str(graph)
    with pytest.raises(cs.CflstatError, match="these same rows"):
        cs.discover(data, macrostates={"m": cs.cfl("c ~ a + b", data, k=2)})


def test_bad_input(data):
    with pytest.raises(cs.CflstatError, match="'a' is constant"):
        cs.discover(data.assign(a=1))
    with pytest.raises(cs.CflstatError, match="over 62 nodes"):
        cs.discover(pd.DataFrame(np.eye(63)))
    with pytest.raises(cs.CflstatError, match="determine one another"):
        cs.discover(data.assign(g=data["a"] - data["e"]))
    with pytest.raises(cs.CflstatError, match="cycle: A -> B -> A"):
        as_dag("A -> B; B -> A")
    with pytest.raises(cs.CflstatError, match="line 2, column 6"):
        as_dag("A -> B\nB -> -> C")


def test_a_second_bootstrap_replaces_the_first(data):
    graph = cs.discover(data[:200], bootstrap=3).bootstrap(4)
    (note,) = (note for note in graph.notes if "resamples" in note)
    assert "share of 4 resamples" in note
    pd.testing.assert_frame_equal(graph.tidy(), cs.discover(data[:200], bootstrap=4).tidy())


def test_one_column_given_as_text_still_gets_its_macrostates(data):
    table = data.rename(columns={"c": "income"})
    graph = cs.discover(table, "income", macrostates={"m": "income ~ a + b"})
    assert graph.nodes == ["income", "m"]
