"""Latent classes of binary items (PRML 9.3.3) or categorical ones (exercise 9.19)."""
