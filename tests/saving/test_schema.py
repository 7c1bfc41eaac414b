"""Format 2 holds every field of every record, and docs/format.md says what it holds."""

import io
import json
import re
import typing
import zipfile
from collections import defaultdict
from dataclasses import MISSING, fields, is_dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cflstat as cs
from cflstat._base.notes import Note
from cflstat._base.reasons import Cause, Reason
from cflstat.learn.features import Encoder
from cflstat.learn.predictors import NetworkPredictor
from cflstat.matching.inputs import Inputs
from cflstat.matching.source import Source
from cflstat.saving import archive, storage
from cflstat.saving.schema import match, model, notes, values

DOCS = (Path(__file__).parents[2] / "docs" / "format.md").read_text(encoding="utf-8")
# Each section's text, by its anchor.
SECTIONS = {
    heading.lower().replace(" ", "-"): text
    for heading, text in re.findall(r"^#+ (.+)\n((?s:.*?))(?=^#|\Z)", DOCS, re.MULTILINE)
}


def documented_keys(section):
    """Each key of a section, with the rest of its row."""
    if section == "note":
        return dict.fromkeys(re.findall(r"`(\w+)`", SECTIONS[section]), "")
    rows = re.findall(r"^\| (`\w[^|]*)\|(.*)", SECTIONS[section], re.MULTILINE)
    return {key: rest for keys, rest in rows for key in re.findall(r"`(\w+)`", keys)}


def collect_keys(value, section, written):
    """Follow the links of the docs down a manifest, and note the keys under each section."""
    if isinstance(value, list):
        for item in value:
            collect_keys(item, section, written)
    elif isinstance(value, dict):
        if "array" in value:
            section = "array"
        elif "non_finite" in value:
            section = "non-finite-number"
        assert section is not None, f"no link says what {list(value)} is"
        documented = documented_keys(section)
        for key, item in value.items():
            assert key in documented, f"{key} is not documented under {section}"
            written[section].add(key)
            if key in ("kind", "coding", "cause"):
                assert f'`"{item}"`' in SECTIONS[section]
            link = re.search(r"\(#([\w-]+)\)", documented[key])
            collect_keys(item, link[1] if link else None, written)
            if link and link[1] == "table" and key != "profile":
                assert all(f"`{column['name']}`" in documented[key] for column in item or ())


def manifest_of(state):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    with zipfile.ZipFile(io.BytesIO(state)) as file:
        return json.loads(file.read("fit.json"), parse_constant=refuse)


def stored(fit, data):
    record = fit.whole_record()
    return storage.storable(record, data, "learner" not in record.settings.custom)


def example_note(kind):
    """With a different value in each field, so that two swapped keys would show."""
    facts = {}
    for at, (name, hint) in enumerate(typing.get_type_hints(kind).items()):
        facts[name] = (f"text {at}",) if typing.get_origin(hint) is tuple else at
    return kind(**facts)


@pytest.fixture(scope="module")
def records(fits, matches):
    """Beside real ones, a fit with the values that these data do not give."""
    record = stored(fits["instrument"], True)
    settings, description, findings = record.settings, record.description, record.findings
    withheld = Reason(Cause.POOR_OVERLAP, 0.25, "ATE")
    unusual = replace(
        record,
        settings=replace(
            settings,
            formula=replace(settings.formula, r_code={"v": "f(v)"}, memory_to_save=None),
            options=replace(
                settings.options,
                binning="width",
                partitioner="dbscan",
                device="cuda",
                n_jobs=2,
                epsilon=0.1,
                deviation="largest",
            ),
        ),
        description=replace(
            description,
            notes=tuple(map(example_note, Note.__subclasses__())),
            rules=replace(description.rules, undescribed=(2,)),
        ),
        findings=replace(
            findings,
            interaction=replace(findings.interaction, p_value=np.nan, withheld=withheld),
            learned_on=7,
            from_release_0_1=True,
        ),
        rows=replace(record.rows, sample=replace(record.rows.sample, partial=True)),
    )
    made = matches["classifier"].record
    inputs = replace(
        made.inputs,
        regressors=replace(made.inputs.regressors, curved=(1,)),
        source=replace(made.inputs.source, cross_fitted=True),
    )
    design = replace(made.design, plan=replace(made.design.plan, engine="MatchIt's full method"))
    return [
        *(stored(fit, data) for fit in fits.values() for data in (True, False)),
        *(one.record for one in matches.values()),
        unusual,
        replace(made, inputs=inputs, design=design),
    ]


def assert_same(saved, loaded, path):
    if is_dataclass(saved):
        assert type(loaded) is type(saved), path
        names = {field.name for field in fields(saved)}
        if isinstance(saved, Inputs):
            names -= {"table"}  # R keeps it
        if isinstance(saved, Encoder) and not saved.patterns.size:
            assert not loaded.patterns.size
            names -= {"patterns", "damping"}
        if isinstance(saved, NetworkPredictor) and not saved.linear_slopes.size:
            assert not loaded.linear_slopes.size
            names -= {"linear_slopes"}
        for name in names:
            assert_same(getattr(saved, name), getattr(loaded, name), f"{path}.{name}")
    elif isinstance(saved, np.ndarray):
        np.testing.assert_array_equal(loaded, saved, path, strict=True)
    elif isinstance(saved, pd.DataFrame):
        pd.testing.assert_frame_equal(loaded, saved.reset_index(drop=True), check_exact=True)
    elif isinstance(saved, pd.Index):
        pd.testing.assert_index_equal(loaded, saved, exact=True)
    elif isinstance(saved, dict):
        assert_same(list(saved.items()), list(loaded.items()), path)
    elif isinstance(saved, list | tuple):
        assert type(loaded) is type(saved), path
        for at, pair in enumerate(zip(saved, loaded, strict=True)):
            assert_same(*pair, f"{path}[{at}]")
    else:
        np.testing.assert_equal(loaded, saved, path)


def test_the_keys_that_are_written_are_exactly_those_that_are_documented(records):
    written = defaultdict(set)
    for record in records:
        collect_keys(manifest_of(storage.dumps(record)), "manifest", written)
    documented = {section: set(documented_keys(section)) for section in SECTIONS}
    assert written == {section: keys for section, keys in documented.items() if keys}


def test_every_field_of_every_record_survives(records):
    for record in records:
        state = storage.dumps(record)
        load = storage.loads_fit if "fit" in manifest_of(state) else storage.loads_match
        loaded = load(state)
        assert_same(record, loaded, "record")
        assert manifest_of(storage.dumps(loaded)) == manifest_of(state)


def test_some_record_sets_each_field_that_has_a_default(records):
    """Else the test above would pass a new field that the schema forgets."""
    with_default, changed = set(), set()

    def visit(value):
        if isinstance(value, dict):
            value = list(value.values())
        if isinstance(value, list | tuple):
            for item in value:
                visit(item)
        elif is_dataclass(value):
            for field in fields(value):
                name, item = f"{type(value).__name__}.{field.name}", getattr(value, field.name)
                default = field.default
                if field.default_factory is not MISSING:
                    default = field.default_factory()
                if default is not MISSING:
                    with_default.add(name)
                    if type(item) is not type(default) or item != default:
                        changed.add(name)
                visit(item)

    visit(records)
    assert with_default - changed == {"Options.learner"}  # which no file holds


@pytest.mark.parametrize("kind", Note.__subclasses__(), ids=lambda kind: kind.__name__)
def test_every_note_has_a_documented_kind(kind):
    note = example_note(kind)
    tree = notes.write_note(note)
    assert notes.read_note(json.loads(json.dumps(tree))) == note
    row = re.search(rf'^\| `"{tree.pop("kind")}"` \|([^|]*)', SECTIONS["note"], re.MULTILINE)
    assert re.findall(r"`(\w+)`", row[1]) == list(tree)


@pytest.mark.parametrize(
    ("members", "names", "section"),
    [(Cause, notes.CAUSES, "reason"), (Source, match.SOURCES, "source")],
)
def test_every_cause_and_source_has_a_documented_name(members, names, section):
    assert all(values.named_by(names, names[member]) is member for member in members)
    assert set(re.findall(r'`"(\w+)"`', SECTIONS[section])) == set(names.values())


def test_every_basis_function_is_documented():
    assert tuple(re.findall(r'`"(\w+)"`', SECTIONS["contrast"])) == model.BASIS_FUNCTIONS


def test_the_example_in_the_docs_reads_a_vcov(fits, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    fits["panel"].save("fit.cfl")
    exec(re.search(r"```python\n(.*?)```", DOCS, re.DOTALL)[1], {})
    assert capsys.readouterr().out == f"{fits['panel'].effects().covariance.to_numpy()}\n"


def test_a_shared_array_is_stored_and_read_once():
    shared, file = np.arange(5.0), io.BytesIO()
    archive.write({"first": shared, "second": [shared], "equal": shared.copy()}, file)
    assert zipfile.ZipFile(file).namelist() == ["fit.json", "arrays/0", "arrays/1"]
    with archive.opened(file, "It") as saved:
        tree = saved.tree()
    assert tree["first"] is tree["second"][0]
    assert tree["first"] is not tree["equal"]


def test_columns_may_have_the_names_of_keys_or_of_one_another(small, tmp_path):
    data = small.rename(columns={"x0": "non_finite", "x1": "n", "x2": "share"})
    fit = cs.cfl("y ~ scale(non_finite) + n + share", data, k=2)
    fit.save(tmp_path / "fit")
    loaded = cs.load_fit(tmp_path / "fit")
    assert loaded.profile().equals(fit.profile())
    assert loaded.predict(data).equals(fit.labels)


def test_a_match_is_not_taken_for_a_fit_nor_a_fit_for_a_match(fits, matches):
    with pytest.raises(cs.CflstatError, match="This fit is damaged"):
        storage.loads_fit(storage.dumps(matches["pairs"].record))
    with pytest.raises(cs.CflstatError, match="This match is damaged"):
        storage.loads_match(storage.dumps(stored(fits["panel"], True)))
