"""The command line's options. Nothing heavy is imported until they are parsed."""

import argparse
import io
import sys
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

from cflstat._base.errors import CflstatError
from cflstat._base.spelling import Language, speaking
from cflstat._base.version import VERSION


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}. See {self.prog} --help.\n")


class _Once(argparse.Action):
    """argparse would keep only the last of a repeated option."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option: str | None = None) -> None:
        if getattr(namespace, self.dest, None) is not None:
            if not isinstance(values, list):
                parser.error(f"{option} is given twice")
            values = [*getattr(namespace, self.dest), *values]
        setattr(namespace, self.dest, values)


def _count_or_word(text: str) -> int | str:
    return int(text) if text.isdecimal() else text


def _caliper(text: str) -> tuple[str, float]:
    name, _, width = text.rpartition("=")
    return name, float(width)


def _command(commands: Any, name: str, purpose: str) -> Any:
    parser = commands.add_parser(
        name, help=purpose, description=purpose, argument_default=argparse.SUPPRESS
    )
    parser.register("action", None, _Once)
    parser.add_argument("file", help="CSV, TSV, Parquet, Excel, Stata, SPSS, RDS or RData")
    parser.add_argument("--json", action="store_true", help="print results as JSON")
    add = parser.add_argument_group("reading the file").add_argument
    add("--table", help="the sheet or R object, if there are several")
    add("--separator", help="between fields; by default detected")
    add("--decimal", choices=(".", ","), metavar="MARK", help="'.' (default) or ','")
    add("--skip", type=int, metavar="LINES", help="lines above the header")
    add("--header-rows", type=int, metavar="ROWS", help="rows of the header (default 1)")
    add("--encoding", help="utf-8 (default), or such as latin-1, cp1252 or utf-16")
    add(
        "--missing", nargs="+", metavar="CELL", help="values that mean missing, in place of NA etc."
    )
    add("--no-labels", dest="labels", action="store_false", help="keep labelled columns as codes")
    return parser


def _study(add: Any) -> None:
    add("--reference", metavar="ARM", help="the control arm")
    add("--cluster", metavar="COLUMN", help="rows that share it are not independent")
    add("--weights", metavar="COLUMN", help="sampling weights")
    add("--seed", type=int, help="fixes every result (default 0)")
    add("--report", metavar="OUT.html", help="write a self-contained report")


def _analyze(commands: Any) -> None:
    parser = _command(commands, "analyze", "Learn macrostates, and a treatment's effect in each.")
    add = parser.add_argument_group("analysis").add_argument
    add("--formula", required=True, help="'outcome ~ covariates', as in R")
    add("--treatment", metavar="COLUMN", help="the column of arms")
    add("--propensity", help="estimate (default), design if randomised, or a column")
    add("--strata", nargs="+", metavar="COLUMN", help="within which treatment was assigned")
    add("--instrument", metavar="COLUMN", help="a two-valued instrument")
    add("--absorb", nargs="+", metavar="COLUMN", help="fixed effects: the unit, then the time")
    add("--k", "-k", type=_count_or_word, help="macrostates (3 with a treatment, else auto)")
    add("--epsilon", type=float, help="find the fewest macrostates within this deviation")
    add("--target", choices=("outcome", "effect"), help="what macrostates share (default outcome)")
    add("--bins", type=int, help="the number of outcome bins")
    add("--binning", choices=("frequency", "width", "entropy"))
    add("--partitioner", choices=("kmeans", "dbscan"))
    add("--n-jobs", type=int, help="processes for refits")
    add("--device", help="cpu (default), cuda or auto")
    _study(add)
    add("--refits", type=int, help="add stability, from this many refits, to the report")
    add("--save", metavar="FIT", help="write the fit, without its rows, for predict")


def _match(commands: Any) -> None:
    parser = _command(commands, "match", "Match or weight on the propensity score.")
    add = parser.add_argument_group("matching").add_argument
    add("--formula", required=True, help="'treatment ~ covariates', as in R")
    add("--outcome", nargs="+", metavar="COLUMN", help="estimate the effect on these")
    add("--adjust", action="store_true", help="add a regression on the covariates")
    add("--method", choices=("nearest", "optimal", "subclass", "ipw", "overlap"))
    add("--estimand", choices=("ATT", "ATC", "ATE"))
    add("--distance", help="logit (default), mahalanobis, or a column of scores")
    add("--scale", choices=("probability", "logit"))
    add("--ratio", type=int, help="partners for each treated row")
    add("--replace", action="store_true", help="a partner may serve several times")
    add(
        "--caliper",
        nargs="+",
        type=_caliper,
        metavar="[COLUMN=]SDS",
        help="the widest gap in a pair, on the score or on a column",
    )
    add("--no-std-caliper", dest="std_caliper", action="store_false", help="calipers are in units")
    add("--exact", nargs="+", metavar="COLUMN", help="on which partners must agree")
    add("--mahvars", nargs="+", metavar="COLUMN", help="for Mahalanobis distance")
    add("--discard", choices=("none", "treated", "control", "both"))
    add("--subclass", type=int, help="the number of subclasses")
    add("--ties", choices=("shuffle", "order"))
    _study(add)
    add("--output", metavar="FILE", help="write the matched rows as .csv, .tsv or .parquet")


def _graphs(commands: Any) -> None:
    add = _command(commands, "discover", "Search for a causal graph.").add_argument
    add("--columns", nargs="+", metavar="COLUMN", help="the nodes (default: all columns)")
    add("--method", choices=("hybrid", "gradient", "langevin"))
    add("--bootstrap", type=int, metavar="DRAWS", help="resamples for edge frequencies")
    add("--seed", type=int)
    add = _command(commands, "graph-test", "Test a graph that may have hidden nodes.").add_argument
    add("--graph", required=True, help="arrows such as 'U -> A; U -> B', or dagitty text")
    add("--bins", type=int, help="bins for continuous columns")
    add("--hidden", nargs="+", metavar="NODE", help="nodes that are meant to be hidden")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="cflstat", description="Causal Feature Learning with valid inference.")
    parser.add_argument("--version", action="version", version=f"cflstat {VERSION}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    _analyze(commands)
    _match(commands)
    add = _command(
        commands, "predict", "Label each row with a saved fit's macrostate."
    ).add_argument
    add("--fit", required=True, help="written by analyze --save")
    add("--output", metavar="FILE", help=".csv, .tsv or .parquet; by default CSV is printed")
    _graphs(commands)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = vars(_parser().parse_args(arguments))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        from cflstat.cli.commands import run

        with speaking(Language.SHELL), warnings.catch_warnings(record=True) as caught:
            text = run(options)
        for warning in caught:
            _complain(f"warning: {warning.message}")
        print(text, flush=True)
    except CflstatError as error:
        _complain(str(error))
        return 1
    except KeyboardInterrupt:
        _complain("interrupted.")
        return 130
    except BrokenPipeError:  # a reader such as head has seen enough
        sys.stdout = None
    return 0


def _complain(text: str) -> None:
    print("cflstat:", " ".join(text.split()), file=sys.stderr)
