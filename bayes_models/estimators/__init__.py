"""The scikit-learn classes: options, signatures and docstrings over the two models."""
