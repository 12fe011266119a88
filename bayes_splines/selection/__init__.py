"""Choosing among fits, knots and amounts of smoothing."""
