"""Lets `python -m bayes_splines` stand for the `bayes-splines` command."""

from bayes_splines.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
