"""The latent Gaussian model: its blocks, its marginal likelihood, the mode and the evidence."""
