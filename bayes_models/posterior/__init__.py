"""NUTS, alignment, diagnostics, checks and the ``Posterior`` object."""
