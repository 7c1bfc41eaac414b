"""The command line."""

from cflstat.cli.options import main

__all__ = ["main"]
