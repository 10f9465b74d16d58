"""Mixtures of linear regressions (PRML 14.5.1) and of experts (14.5.3)."""
