"""Priors: the defaults, those that users state, and their faces for EM, NUTS and the graph."""
