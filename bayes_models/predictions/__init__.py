"""The prediction methods, which an estimator and its ``Posterior`` share."""
