"""How a message spells an option or a function: for Python, for R or for the shell.

Messages are written with `arg` and `call`, so no finished text is ever rewritten, and the user's
own words in it stay as they are. The R bridge and the command line set the language.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from enum import Enum, auto


class Language(Enum):
    PYTHON = auto()
    R = auto()
    SHELL = auto()


_LANGUAGE = ContextVar("language", default=Language.PYTHON)
_NO_VALUE = object()


@contextmanager
def speaking(language: Language) -> Iterator[None]:
    token = _LANGUAGE.set(language)
    try:
        yield
    finally:
        _LANGUAGE.reset(token)


def either(python: str, *, r: str | None = None, shell: str | None = None) -> str:
    """Words that R or the shell needs in quite another form."""
    other = {Language.R: r, Language.SHELL: shell}.get(_LANGUAGE.get())
    return python if other is None else other


def literal(value: object) -> str:
    """A value as the user would type it. R sends every number as a float."""
    if _LANGUAGE.get() is not Language.R:
        return repr(value)
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    if isinstance(value, str):
        return '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return repr(value)


def arg(name: str, value: object = _NO_VALUE) -> str:
    """An option, with or without a value: `k=3`, `k = 3` or `--k 3`."""
    language = _LANGUAGE.get()
    if language is Language.SHELL:
        flag = name.replace("_", "-")
        if value is _NO_VALUE or value is True:
            return f"--{flag}"
        return f"--no-{flag}" if value is False else f"--{flag} {literal(value)}"
    if value is _NO_VALUE:
        return f"{name}="
    return f"{name} = {literal(value)}" if language is Language.R else f"{name}={literal(value)}"


def call(name: str, arguments: str = "") -> str:
    """One of the package's functions or methods. The shell has none, so it points to Python's."""
    python, r = f"{name}({arguments})", f"cfl_{name.removeprefix('fit.')}({arguments})"
    return either(python, r=r, shell=f"{python} in Python")
