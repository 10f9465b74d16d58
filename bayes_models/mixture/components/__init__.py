"""Distributions for a mixture. Files named item_ serve the categorical, and line_ the linear."""
