"""Fits. Every kind predicts and scores rows in the same way, so callers need no special cases."""
