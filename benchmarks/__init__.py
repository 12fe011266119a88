"""Benchmarks and simulation studies, which are too long for the test suite."""
