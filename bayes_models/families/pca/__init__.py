"""Probabilistic PCA (PRML 12.2) and Bayesian PCA with an ARD prior (12.2.3)."""
