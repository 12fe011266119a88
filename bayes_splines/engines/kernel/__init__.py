"""Kernel smoothers."""
