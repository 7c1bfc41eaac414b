import base64
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import docx
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import cflstat as cs
from tests.conftest import make_trial

HOSTILE = ["<script>", "50% & up_", "=1+1", r"$\bad{$ | [x]"]
KINDS = [
    "effects",
    "profile",
    "outcome",
    "balance",
    "calibration",
    "importance",
    "stability",
    "splits",
]


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text, self.sources = set(), "", []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def hostile():
    data = make_trial(400)
    data["d"] = np.array(HOSTILE[:2])[data["d"]]
    data["kind"] = np.resize(HOSTILE, 400)
    data.loc[0, "x0"] = 98_765.4321
    return data.drop(columns=["tau", "x2"]).rename(columns={"x1": HOSTILE[3]})


@pytest.fixture(scope="module")
def fit(hostile):
    return cs.cfl("y ~ .", hostile, treatment="d", reference=HOSTILE[1], propensity="design", k=2)


@pytest.mark.parametrize("kind", KINDS)
def test_every_plot_draws(fit, kind):
    figure = fit.plot(kind)
    figure.canvas.draw()
    assert all(ax.has_data() for ax in figure.axes)


def test_plots_show_the_estimates_and_the_shares(fit, hostile):
    points = fit.plot().axes[0].collections[0].get_offsets()
    np.testing.assert_allclose(points[:, 0], fit.effects().estimate)
    first, y = hostile["y"][fit.labels == 1], hostile["y"]
    assert fit.chart("profile").layers["box"]["xend"][0] == pytest.approx(
        (first.mean() - y.mean()) / y.std(ddof=0)
    )
    bars = fit.chart(covariate="kind").layers["box"]
    own = bars[(bars["panel"] == "macrostate 1") & bars["series"].str.contains("script")]
    rows = hostile[(fit.labels == 1) & (hostile["d"] == "<script>")]
    shares = rows["kind"].value_counts(normalize=True).sort_index()
    np.testing.assert_allclose(own["yend"], 100 * shares)
    with pytest.raises(cs.CflstatError, match="Did you mean 'profile'"):
        fit.plot("profil")


def test_the_report_is_self_contained_inert_and_anonymous(fit, hostile, tmp_path):
    fit.report(tmp_path / "fit.html")
    cs.match("d ~ x0 + kind", hostile, reference=HOSTILE[1], method="ipw").report(
        tmp_path / "match.html", "y"
    )
    for name in ("fit", "match"):
        page = Page((tmp_path / f"{name}.html").read_text())
        assert "script" not in page.tags
        assert all(source.startswith(("#", "data:")) for source in page.sources)
        for part in ("<script>", "50% & up_", "Assumptions", "Methods", "Seed", "in the table"):
            assert part in page.text
        images = [base64.b64decode(s.partition(",")[2]) for s in page.sources if s[0] != "#"]
        drawn = [node for image in images for node in ElementTree.fromstring(image).iter()]
        assert not any(node.tag.endswith("script") for node in drawn)
        assert "98,765" not in page.text + "".join(node.text or "" for node in drawn)


def test_users_text_stays_text_in_every_table(tmp_path):
    frame = pd.DataFrame({HOSTILE[0]: HOSTILE, "n": range(4)})
    page = Page(cs.table(frame, "html"))
    assert "script" not in page.tags
    assert all(text in page.text for text in HOSTILE)
    latex = cs.table(frame, "latex")
    assert r"50\% \& up\_" in latex
    assert r"\bad" not in latex
    lines = cs.table(frame).splitlines()
    assert {len(re.findall(r"(?<!\\)\|", line)) for line in lines} == {3}
    cs.table(frame, path=tmp_path / "t.docx")
    cells = docx.Document(tmp_path / "t.docx").tables[0].columns[0].cells
    assert [cell.text for cell in cells[1:]] == HOSTILE


def test_tables_hold_the_results(fit):
    assert f"{fit.ate().estimate:.3f}" in cs.table(fit, "latex")
    assert "<table" in fit._repr_html_()
    assert "script" not in Page(fit._repr_html_()).tags
    with pytest.raises(cs.CflstatError, match="Give its path="):
        cs.table(fit, "word")
