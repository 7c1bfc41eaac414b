"""The help of every public function, class and method is complete, and matches its signature."""

import inspect
from annotationlib import Format
from collections.abc import Iterator
from functools import cached_property

import pytest
from numpydoc.docscrape import NumpyDocString

import cflstat as cs
from cflstat.report import results

# Members that serve the R package, the command line or printing, and are not for users.
INTERNAL = {
    "chart",
    "check_data",
    "lines",
    "matched_columns",
    "matched_sample",
    "of",
    "page",
    "record",
    "sheet",
    "sheets",
    "source",
    "tables",
    "whole_record",
    "with_columns",
}

WITH_A_SOURCE = [
    "CausalFeatureLearner",
    "cfl",
    "discover",
    "exact_partitions",
    "graph_test",
    "interaction_test",
    "match",
    "regularity",
    "datasets.load",
    "graphs.inequalities",
    "graphs.unique_information",
    "Fit.ate",
    "Fit.bootstrap",
    "Fit.causal_macrostates",
    "Fit.contrasts",
    "Fit.detectable",
    "Fit.effects",
    "Fit.heterogeneity",
    "Fit.importance",
    "Fit.interaction_test",
    "Fit.outcome_macrostates",
    "Fit.policy_value",
    "Fit.projection",
    "Fit.quantile_effects",
    "Fit.regularity",
    "Fit.rules",
    "Fit.sensitivity",
    "Fit.stability",
    "Match.effect",
    "Match.rosenbaum",
]


def is_ours(member) -> bool:
    return getattr(member, "__module__", "").startswith("cflstat.")


def members_of(cls: type) -> Iterator[tuple[str, object]]:
    """Methods and properties, each named by the class that defines it."""
    for base in filter(is_ours, cls.__mro__):
        for name, member in vars(base).items():
            if name.startswith("_") or name in INTERNAL:
                continue
            if isinstance(member, property | cached_property):
                yield f"{base.__name__}.{name}", member
            elif inspect.isroutine(member) and is_ours(member):
                yield f"{base.__name__}.{name}", getattr(base, name)


def public_objects() -> dict[str, object]:
    objects = {name: getattr(cs, name) for name in cs.__all__ if callable(getattr(cs, name))}
    objects |= {f"graphs.{name}": getattr(cs.graphs, name) for name in dir(cs.graphs)}
    for name, function in inspect.getmembers(cs.datasets, inspect.isfunction):
        if function.__module__ == cs.datasets.__name__ and not name.startswith("_"):
            objects[f"datasets.{name}"] = function
    for name, cls in inspect.getmembers(results, inspect.isclass):
        if issubclass(cls, results.Shown) and not inspect.isabstract(cls):
            objects[name] = cls
    for cls in list(filter(inspect.isclass, objects.values())):
        objects.update(members_of(cls))
    return objects


PUBLIC = public_objects()
FUNCTIONS = [name for name, member in PUBLIC.items() if inspect.isroutine(member)]
CLASSES = [name for name, member in PUBLIC.items() if inspect.isclass(member)]
# Users get results and exceptions from cflstat, and construct only the other classes.
CONSTRUCTED = [name for name in CLASSES if not issubclass(PUBLIC[name], results.Shown | Exception)]


def help_of(name: str) -> NumpyDocString:
    """Its own docstring: `inspect.getdoc` would fall back on an inherited one."""
    return NumpyDocString(inspect.cleandoc(PUBLIC[name].__doc__ or ""))


def signature_of(name: str) -> inspect.Signature:
    """Annotations stay text, because some name types that only a type checker imports."""
    return inspect.signature(PUBLIC[name], annotation_format=Format.STRING)


def test_every_kind_of_public_object_is_checked():
    assert {"cfl", "graphs.entropy", "datasets.load", "Fit.effects", "Match.effect"} < {*FUNCTIONS}
    assert {"CausalFeatureLearner.transform", "Report.tidy", "Plotted.plot"} < {*FUNCTIONS}
    assert {"CflstatError", "Fit", "Estimates"} < {*CLASSES}
    assert CONSTRUCTED == ["CausalFeatureLearner"]
    assert "Fit.labels" in PUBLIC


@pytest.mark.parametrize("name", PUBLIC)
def test_help_starts_with_a_summary(name):
    assert "".join(help_of(name)["Summary"]).endswith((".", "?"))


@pytest.mark.parametrize("name", [*FUNCTIONS, *CONSTRUCTED])
def test_help_describes_exactly_the_parameters(name):
    entries = help_of(name)["Parameters"]
    documented = [one.strip(" *") for entry in entries for one in entry.name.split(",")]
    actual = [one for one in signature_of(name).parameters if one != "self"]
    assert documented == actual
    assert [entry.name for entry in entries if not (entry.type and entry.desc)] == []


@pytest.mark.parametrize("name", FUNCTIONS)
def test_help_says_what_is_returned(name):
    returns_something = signature_of(name).return_annotation != "None"
    assert bool(help_of(name)["Returns"]) == returns_something


@pytest.mark.parametrize("name", [*FUNCTIONS, *CLASSES])
def test_help_has_an_example_that_can_be_pasted(name):
    assert ">>> import cflstat as cs" in help_of(name)["Examples"]


@pytest.mark.parametrize("name", WITH_A_SOURCE)
def test_estimators_cite_their_sources(name):
    assert help_of(name)["References"]
