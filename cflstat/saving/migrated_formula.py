"""A formula of format 1, rewritten so that it still gives the columns that its fit learned from.

Format 1 read expressions with Python's precedence, and a few functions otherwise than R does.
"""

import ast
import re
from collections.abc import Iterable

from cflstat.data.formula.syntax import NAME, quote

_TOKEN = re.compile(
    NAME.pattern + r"""|"[^"]*"|'[^']*'|(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"""
    r"|%in%|%/%|%%|\*\*|[=!<>]=|&&|\|\||\S"
)
_IN_PYTHON = {
    "^": "**", "&": "and", "&&": "and", "|": "or", "||": "or", "!": "not", "%in%": "in", "%%": "%",
    "%/%": "//",
}  # fmt: skip
_IN_R = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "^", ast.Mod: "%%",
    ast.FloorDiv: "%/%", ast.USub: "-", ast.UAdd: "+", ast.Not: "!", ast.Lt: "<", ast.LtE: "<=",
    ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!=", ast.In: "%in%", ast.And: "&",
    ast.Or: "|",
}  # fmt: skip


def definitions_in_r(variables: Iterable[str]) -> dict[str, str]:
    """For each variable that is more than a name, code that means in R what it meant then."""
    return {text: _rewritten(text) for text in variables if not NAME.fullmatch(text)}


def _rewritten(text: str) -> str:
    """With a bracket around every operation. Names and text pass through Python as symbols.

    Python only parses the expression, and nothing is evaluated.
    """
    originals = {}
    source = []
    for at, token in enumerate(_TOKEN.findall(text)):
        if len(token) > 1 and token[0] in "\"'":
            originals[f"_{at}"] = token.replace("\\", "\\\\")
        elif NAME.fullmatch(token):
            originals[f"_{at}"] = token
        source.append(f"_{at}" if f"_{at}" in originals else _IN_PYTHON.get(token, token))

    def written(node: ast.expr) -> str:
        # A unary plus makes a number of a logical, as format 1 did.
        match node:
            case ast.Name(id=symbol):
                return originals[symbol]
            case ast.UnaryOp(op=op, operand=operand):
                return f"(+({_IN_R[type(op)]}{written(operand)}))"
            case ast.BinOp(left=a, op=op, right=b) | ast.Compare(left=a, ops=[op], comparators=[b]):
                return f"(+({written(a)} {_IN_R[type(op)]} {written(b)}))"
            case ast.BoolOp(op=op, values=operands):
                return f"(+({f' {_IN_R[type(op)]} '.join(map(written, operands))}))"
            case ast.Call(func=ast.Name(id=symbol), args=arguments, keywords=keywords):
                named = {originals[str(one.arg)]: written(one.value) for one in keywords}
                name = originals[symbol].removeprefix("np.")
                return _call(name, list(map(written, arguments)), named)
        return ast.unparse(node)

    return written(ast.parse(" ".join(source), mode="eval").body)


def _call(name: str, arguments: list[str], named: dict[str, str]) -> str:
    """A call of one of format 1's functions, as R must write it to get the same values."""
    x, *others = arguments
    named = {
        keyword: value for keyword, value in named.items() if keyword not in ("na.rm", "na_rm")
    }
    given = [*others, *named.values()]
    match name:
        case "square":
            return f"({x}^2)"
        case "power":
            return f"({x}^{given[0]})"
        case "is.na":
            return f"(+is.na({x}))"
        case "round" if given:
            return f"(round({x} * 10^{given[0]}) / 10^{given[0]})"
        case "relevel":  # a fit knows its levels by name
            return f"factor({x})"
        case "cut":
            return f"cut({x}, {given[0]}, dig.lab = 6, ordered_result = TRUE)"
        case "scale" | "poly":
            keywords = ("center", "scale") if name == "scale" else ("degree", "raw")
            named = dict(zip(keywords, others, strict=False)) | named
            named = {k: v if k == "degree" else f"as.logical({v})" for k, v in named.items()}
            others = []
    function = "cflstat::cardinal_ns" if name == "ns" else quote(name)
    return f"{function}({', '.join([x, *others, *(f'{k} = {v}' for k, v in named.items())])})"
