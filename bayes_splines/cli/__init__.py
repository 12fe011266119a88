"""The `bayes-splines` command."""

from bayes_splines.cli.arguments import main

__all__ = ["main"]
