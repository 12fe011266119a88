"""NUTS on `fit.model` itself, which has to be compiled."""
