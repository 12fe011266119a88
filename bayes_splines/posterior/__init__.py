"""What is computed from posterior draws: values at rows, bands, LOO, curves and checks."""
