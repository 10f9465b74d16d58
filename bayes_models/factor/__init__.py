"""The linear-Gaussian model: probabilistic PCA (PRML 12.2) and ARD (12.2.3)."""
