"""Gaussian linear models: sufficient statistics, penalized least squares and exact posteriors."""
