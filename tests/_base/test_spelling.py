"""Messages name options in the caller's language, and leave the user's own text alone."""

import ast
import re
from pathlib import Path

import pytest

import cflstat as cs
from cflstat._base.runtime import in_threads
from cflstat._base.spelling import Language, arg, call, speaking


@pytest.mark.parametrize(
    ("language", "spelled"),
    [
        (Language.PYTHON, ["n_jobs=", "k=3.0", "target='a\"b'", "labels=False", "fit.effects()"]),
        (Language.R, ["n_jobs=", "k = 3", 'target = "a\\"b"', "labels = FALSE", "cfl_effects()"]),
        (
            Language.SHELL,
            ["--n-jobs", "--k 3.0", "--target 'a\"b'", "--no-labels", "fit.effects() in Python"],
        ),
    ],
)
def test_each_language_has_its_spelling(language, spelled):
    with speaking(language):
        options = [arg("n_jobs"), arg("k", 3.0), arg("target", 'a"b'), arg("labels", False)]
        assert [*options, call("fit.effects")] == spelled
        assert set(in_threads(arg, ["n_jobs"] * 4)) == {spelled[0]}
    assert arg("k", 3) == "k=3"


@pytest.mark.parametrize("language", Language)
def test_a_column_that_looks_like_code_is_named_as_it_is(small, language):
    name = "profile(x)=True fit.labels"
    with speaking(language), pytest.raises(cs.CflstatError, match=re.escape(name)):
        cs.cfl("y ~ x0", small, treatment=name)


def test_no_message_spells_an_option_by_hand():
    """Formulas are exempt: their functions' arguments are R's in every language."""
    by_hand = []
    for path in Path(cs.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Raise) and path.parent.name != "formula":
                texts = [one.value for one in ast.walk(node) if isinstance(one, ast.Constant)]
                by_hand += [(path.name, t) for t in texts if re.search(r"\b[a-z_]+=(?!=)", str(t))]
    assert by_hand == []
