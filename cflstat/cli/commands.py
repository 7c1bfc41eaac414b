"""What each command of the command line does."""

import io
import json
import math
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from itertools import combinations
from typing import Any

import pandas as pd

import cflstat as cs
from cflstat._base.errors import CflstatError, one_of
from cflstat._base.files import as_path, replacing
from cflstat._base.spelling import arg
from cflstat.data.table import unused_name
from cflstat.report.notes import note_texts
from cflstat.report.results import HypothesisTest, Report

_READING = ("table", "separator", "decimal", "skip", "header_rows", "encoding", "missing", "labels")
_INPUTS, _OUTPUTS = ("file", "fit"), ("report", "save", "output")
_FORMULA_START = r"^(?=\s*[=+\-@])(?![+\-]?[\d.]+$)"

# What to print, the same as named results for JSON, and a maker of each output file's content
Answer = tuple[Callable[[], str], Callable[[], Mapping[str, Any]], dict[str, Callable[[], bytes]]]


def run(options: dict[str, Any]) -> str:
    command, as_json = options.pop("command"), options.pop("json", False)
    paths = {role: options.pop(role) for role in (*_INPUTS, *_OUTPUTS) if role in options}
    _check_paths(paths)
    reading = {name: options.pop(name) for name in _READING if name in options}
    # Opening every draft first refuses a bad path at once, and a failure replaces no file.
    with ExitStack() as stack:
        drafts = {r: stack.enter_context(replacing(paths[r])) for r in _OUTPUTS if r in paths}
        folder = command == "analyze" and as_path(paths["file"]).is_dir()
        if folder and reading:
            raise CflstatError(f"{arg(next(iter(reading)))} does not apply to a Parquet folder.")
        data = paths["file"] if folder else cs.read(paths["file"], **reading)
        text, results, contents = _COMMANDS[command](data, paths, options)
        for role, draft in drafts.items():
            draft.write(contents[role]())
        return json.dumps(_plain(results()), indent=1, allow_nan=False) if as_json else text()


def _check_paths(paths: Mapping[str, str]) -> None:
    for (role, first), (other, second) in combinations(paths.items(), 2):
        one, two = as_path(first), as_path(second)
        same = one == two or (one.exists() and two.exists() and one.samefile(two))
        if other in _OUTPUTS and (same or one in two.parents):
            what = "the input" if role in _INPUTS else f"--{role}"
            raise CflstatError(f"--{other} {second!r} would overwrite {what}. Choose another name.")
    endings = {"report": (".html", ".htm"), "output": (".csv", ".tsv", ".parquet")}
    for role in paths.keys() & endings.keys():
        one_of(f"The ending of --{role}", as_path(paths[role]).suffix.lower(), endings[role])


def _analyze(data: Any, paths: Mapping[str, str], options: dict[str, Any]) -> Answer:
    from cflstat.saving import storage

    refits = options.pop("refits", 0)
    if refits and "report" not in paths:
        raise CflstatError(
            f"{arg('refits')} adds stability to the report. Name one with {arg('report')}."
        )
    fit = cs.cfl(data=data, **options)

    def results() -> dict[str, Any]:
        description = fit.record.description
        answers = {"version": cs.__version__, "seed": fit.record.settings.seed, "k": fit.k}
        answers |= {"rows": {"used": fit.nobs, **vars(description.account)}}
        answers |= {"profile": fit.profile().reset_index(), "rules": fit.rules()}
        if "treatment" in options:
            questions = ("effects", "ate", "heterogeneity", "interaction_test", "diagnostics")
            answers |= {question: getattr(fit, question)() for question in questions}
        return answers | {"notes": note_texts(description.notes)}

    files = {
        "report": lambda: fit.page(refits),
        "save": lambda: bytes(storage.dumps(storage.storable(fit.record, False, True))),
    }
    return fit.summary, results, files


def _match(data: Any, paths: Mapping[str, str], options: dict[str, Any]) -> Answer:
    outcome, adjust = options.pop("outcome", None), options.pop("adjust", False)
    if adjust and not outcome:
        raise CflstatError(f"{arg('adjust')} concerns an effect. Name its {arg('outcome')}.")
    if "caliper" in options:
        options["caliper"] = _calipers(options["caliper"])
    match = cs.match(data=data, **options)
    answers: dict[str, Any] = {"account": match.account(), "balance": match.balance()}
    if outcome:
        answers["effect"] = match.effect(outcome, adjust=adjust)
    files = {
        "report": lambda: match.page(answers.get("effect")),
        "output": lambda: _table_file(match.data, paths["output"]),
    }
    shown = [match, *list(answers.values())[1:]]
    return lambda: "\n\n".join(map(str, shown)), lambda: answers, files


def _calipers(given: list[tuple[str, float]]) -> dict[str, float]:
    if len(widths := dict(given)) < len(given):
        raise CflstatError(f"{arg('caliper')} gives two widths for one variable. Keep one.")
    return widths


def _predict(data: pd.DataFrame, paths: Mapping[str, str], options: dict[str, Any]) -> Answer:
    labels = cs.load_fit(paths["fit"]).predict(data)
    table = data.assign(**{unused_name("macrostate", data.columns): labels})

    def text() -> str:
        if "output" in paths:
            return f"Labelled {len(table):,} rows."
        return _table_file(table, "printed.csv").decode().removesuffix("\n")

    files = {"output": lambda: _table_file(table, paths["output"])}
    return text, lambda: {"macrostate": labels.to_list()}, files


def _discover(data: pd.DataFrame, paths: Mapping[str, str], options: dict[str, Any]) -> Answer:
    graph = cs.discover(data, **options)
    return graph.__str__, lambda: {"edges": graph, "dagitty": graph.to_dagitty()}, {}


def _graph_test(data: pd.DataFrame, paths: Mapping[str, str], options: dict[str, Any]) -> Answer:
    test = cs.graph_test(data=data, **options)
    return test.__str__, lambda: {"test": test, "implications": test.tidy()}, {}


def _table_file(table: pd.DataFrame, path: str) -> bytes:
    ending = as_path(path).suffix.lower()
    if ending == ".parquet":
        mixed = [name for name, column in table.items() if column.dtype == object]
        return table.astype(dict.fromkeys(mixed, "string")).to_parquet(index=False)

    def inert(texts: Any) -> Any:
        """A leading apostrophe stops a spreadsheet from running the text as a formula."""
        return texts.astype("string[python]").str.replace(_FORMULA_START, "'", regex=True)

    texts = {name: inert(c) for name, c in table.items() if c.dtype.kind not in "biufmM"}
    table = table.assign(**texts).set_axis(inert(table.columns), axis=1)
    # Printing adds Windows' carriage return by itself.
    separator = "\t" if ending == ".tsv" else ","
    table.to_csv(file := io.BytesIO(), sep=separator, index=False, lineterminator="\n")
    return file.getvalue()


def _plain(value: Any) -> Any:
    if isinstance(value, HypothesisTest):
        return _plain(HypothesisTest.tidy(value))[0]
    if isinstance(value, Report):
        return _plain(value.tidy())
    if isinstance(value, pd.DataFrame):
        return _plain(value.to_dict("records"))
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


_COMMANDS = {
    "analyze": _analyze,
    "match": _match,
    "predict": _predict,
    "discover": _discover,
    "graph-test": _graph_test,
}
