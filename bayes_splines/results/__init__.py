"""Fits. Every kind predicts and scores rows in the same way, so their users need no special cases."""
